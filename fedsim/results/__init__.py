"""Result folders: their layout, writing them and reading them."""

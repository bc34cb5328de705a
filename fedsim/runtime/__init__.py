"""Real processes and real messages: the MPI transport, links, ledger, round loop and launcher."""

"""Reports: tables, charts and the page. They read result folders and nothing else."""

"""Studies: tables of runs in TOML files, run over several seeds and shown beside the published figures."""

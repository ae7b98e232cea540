def snapshot(folder):
    """Every path under a folder, with each file's bytes and time of change."""
    return {path: path.is_file() and (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*")}

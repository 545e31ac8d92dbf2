"""Finding entities by an id, a name or a part of one: by a scan, or through indexes that a service keeps."""

"""File, archive, JSON, XML and spreadsheet I/O that the formats share."""

"""A bundle is an ended sweep as one ZIP file, which another server can import or run again."""

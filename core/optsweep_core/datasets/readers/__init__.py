"""Hands a user's file to the library that reads its format, and gives its cells as a `Sheet`.

Start at `formats`. A reader gets an open file and never a path, so no upload can name another file.
"""

"""All compiled code. A kernel stays only while a benchmark shows that it beats the plain way."""

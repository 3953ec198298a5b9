"""Users' tables: reading the forms in which people save them, and writing ours."""

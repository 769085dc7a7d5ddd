//! Shares chosen rows and columns between SQLite files, over a namering ring.

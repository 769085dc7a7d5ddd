//! Pattern queries that are stored in a namering ring and run by its servers.

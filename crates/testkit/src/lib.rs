//! Starts real agents and servers for tests, and checks what was delivered.

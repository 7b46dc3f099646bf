"""What the tests share: case tables, generators of random programs, and harnesses. It holds no tests."""

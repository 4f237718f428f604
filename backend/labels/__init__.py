"""Documents, labels and edits as plain values, and the pure logic on them."""

"""The hooks for expressions and assignments: calls, attributes, operators and subscripts."""

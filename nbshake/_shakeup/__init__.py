"""Drawing boards, scoring them, and the decisions that follow."""

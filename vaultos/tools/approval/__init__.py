"""What a tool's write must pass: its risk, the person's approval, or a proposal that waits."""

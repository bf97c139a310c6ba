"""What a policy chooses among."""

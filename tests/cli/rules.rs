//! The rules of `allow` and `deny`, from an agent file to a refusal.

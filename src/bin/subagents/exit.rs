//! How a command ends.

/// An error that ends a command. `main` prints it, and exits with [`Exit::Error`].
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone, Copy)]
pub enum Exit {
    Success,
    /// The command did its job, and found that a child did not complete or that an agent file is bad.
    NotAllWell,
    /// The usage or the set-up is wrong, and the user has been told why.
    Error,
}

impl Exit {
    pub fn success_if(is_all_well: bool) -> Self {
        if is_all_well { Self::Success } else { Self::NotAllWell }
    }

    pub fn code(self) -> i32 {
        match self {
            Self::Success => 0,
            Self::NotAllWell => 1,
            Self::Error => 2,
        }
    }
}

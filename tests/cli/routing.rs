//! Which provider a model's name leads to.

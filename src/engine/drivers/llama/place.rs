//! How one model's server is reached at a backend's address.

use super::swap::upstream;

#[derive(Clone, PartialEq)]
pub enum Place {
    Alone,
    /// By this name, in llama-server's router.
    Routed(String),
    /// By this name, behind llama-swap. Any call loads the model, and starts its time to live anew.
    Swapped(String),
}

impl Place {
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Alone => None,
            Self::Routed(name) | Self::Swapped(name) => Some(name),
        }
    }

    pub fn is_swapped(&self) -> bool {
        matches!(self, Self::Swapped(_))
    }

    pub fn routed(&self) -> Option<&str> {
        self.name().filter(|_| !self.is_swapped())
    }

    pub fn route(&self, route: &str) -> String {
        if let Self::Swapped(name) = self { upstream(name, route) } else { route.into() }
    }
}

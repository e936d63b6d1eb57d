//! UNRAVEL rule lists that explain a model from its saliency.

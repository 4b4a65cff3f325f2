//! What an operator sends to apply a plan.

use super::secrets::GivenSecrets;
use super::signature::Signature;

pub struct Confirmation {
    /// The target's name, as the operator typed it.
    pub typed: String,
    /// The codes of the acknowledgements that the operator gave.
    pub acknowledged: Vec<String>,
    pub secrets: GivenSecrets,
    pub signature: Signature,
}

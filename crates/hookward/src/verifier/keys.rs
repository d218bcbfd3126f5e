use std::sync::Arc;

use crate::{
    ConfigError, Provider, Secret, VerifyError,
    delivery::Origin,
    provider::Field,
    scheme::{Message, SignatureKey},
};

/// An endpoint's or a tenant's secrets, ready to check signatures.
#[derive(Default)]
pub(crate) struct Keys(Vec<Key>);

pub(super) struct Key {
    pub(super) key: Box<dyn SignatureKey>,
    pub(super) origin: Arc<Origin>,
}

impl Keys {
    pub(crate) fn new(
        provider: &Provider,
        secrets: impl IntoIterator<Item = Secret>,
    ) -> Result<Self, ConfigError> {
        let mut keys = Self::default();
        for (index, secret) in secrets.into_iter().enumerate() {
            keys.add(provider, None, index, &secret)?;
        }
        if keys.is_empty() {
            return Err(ConfigError::Setting("no secret was given".into()));
        }
        Ok(keys)
    }

    /// Validates a secret and adds its key. `index` names the secret if it has no name.
    pub(crate) fn add(
        &mut self,
        provider: &Provider,
        tenant: Option<&str>,
        index: usize,
        secret: &Secret,
    ) -> Result<(), ConfigError> {
        let name = secret.name_at(index);
        let material = secret.checked_material(provider.name(), |text| {
            provider.secret_format.iter().try_for_each(|form| form.check(text))?;
            provider.scheme.check_secret(text)
        });
        match material.and_then(|material| provider.scheme.key(material)) {
            Ok(key) => self.push(provider, tenant, name, key),
            Err(cause) => return Err(ConfigError::Secret { name, cause }),
        }
        Ok(())
    }

    pub(crate) fn push(
        &mut self,
        provider: &Provider,
        tenant: Option<&str>,
        secret_name: String,
        key: Box<dyn SignatureKey>,
    ) {
        let type_paths = provider.event_type.iter().filter_map(Field::body_path);
        let origin = Origin {
            provider: provider.name.clone(),
            tenant: tenant.map(str::to_owned),
            secret_name,
            type_paths: type_paths.map(str::to_owned).collect(),
            type_rule: provider.type_rule,
            data_path: provider.data_path.clone(),
            event_time: provider.event_time.clone(),
        };
        self.0.push(Key { key, origin: Arc::new(origin) });
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn matching(&self, message: &Message<'_>) -> Result<&Key, VerifyError> {
        let mut refusal = VerifyError::MalformedSignature;
        for candidate in &self.0 {
            match candidate.key.verify(message) {
                Ok(()) => return Ok(candidate),
                // With both HMAC and Ed25519 keys, a key may find no signature of its own kind.
                // Another key's error is then more informative.
                Err(VerifyError::MalformedSignature) => {}
                Err(error) => refusal = error,
            }
        }
        Err(refusal)
    }
}

//! SCRAM (RFC 5802) as Kafka speaks it: no channel binding, and passwords as they are written.

use super::Secret;
use super::sasl::Exchange;
use aws_lc_rs::{digest, hmac, pbkdf2, rand};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use flumen_core::{Env, Error, Result};
use std::num::NonZeroU32;
use std::ops::RangeInclusive;
use zeroize::Zeroizing;

/// Fewer would make the password cheap to guess. Kafka itself stores at most 16,384.
const ITERATIONS: RangeInclusive<u32> = 4096..=1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hash {
    Sha256,
    Sha512,
}

#[derive(Clone, Debug)]
pub struct Scram {
    pub hash: Hash,
    pub user: Secret,
    pub password: Secret,
    /// The two are a delegation token's id and HMAC.
    pub is_token: bool,
}

impl Scram {
    pub async fn log_in(&self, env: &Env, exchange: &mut Exchange<'_>) -> Result<()> {
        let mut random = [0; 24];
        rand::fill(&mut random).map_err(|_| Error::retry("there are no random numbers"))?;
        let (nonce, user) = (BASE64.encode(random), self.user.text().replace('=', "=3D").replace(',', "=2C"));
        let first = format!("n={user},r={nonce}{}", if self.is_token { ",tokenauth=true" } else { "" });
        let challenge = exchange.step(format!("n,,{first}").into()).await?;

        let (scram, challenge) = (self.clone(), String::from_utf8_lossy(&challenge).into_owned());
        let answer = env.blocking(move |_| scram.answer(&first, &nonce, &challenge)).await;
        let (answer, expected) = answer.ok_or_else(|| Error::retry("the broker's challenge is not valid"))?;
        let last = exchange.step(answer.into()).await?;
        if attribute(&String::from_utf8_lossy(&last), "v=") != Some(&expected) {
            return Err(Error::retry("the broker has not proved that it knows the password"));
        }
        Ok(())
    }

    /// The client's last message, and the signature that the broker must then show.
    fn answer(&self, first: &str, nonce: &str, challenge: &str) -> Option<(String, String)> {
        let (derive, mac, hash) = match self.hash {
            Hash::Sha256 => (pbkdf2::PBKDF2_HMAC_SHA256, hmac::HMAC_SHA256, &digest::SHA256),
            Hash::Sha512 => (pbkdf2::PBKDF2_HMAC_SHA512, hmac::HMAC_SHA512, &digest::SHA512),
        };
        let joint_nonce = attribute(challenge, "r=").filter(|joint| joint.starts_with(nonce))?;
        let salt = BASE64.decode(attribute(challenge, "s=")?).ok()?;
        let iterations = attribute(challenge, "i=")?.parse().ok().filter(|count| ITERATIONS.contains(count))?;
        let mut salted = Zeroizing::new(vec![0; hash.output_len()]);
        pbkdf2::derive(derive, NonZeroU32::new(iterations)?, &salt, self.password.text().as_bytes(), &mut salted);

        let sign = |key: &[u8], message: &str| hmac::sign(&hmac::Key::new(mac, key), message.as_bytes());
        // "biws" is the first message's "n,," in base 64.
        let last = format!("c=biws,r={joint_nonce}");
        let (all, client_key) = ([first, challenge, &last].join(","), sign(&salted, "Client Key"));
        let signature = sign(digest::digest(hash, client_key.as_ref()).as_ref(), &all);
        let proof: Vec<u8> = client_key.as_ref().iter().zip(signature.as_ref()).map(|(a, b)| a ^ b).collect();
        let expected = sign(sign(&salted, "Server Key").as_ref(), &all);
        Some((format!("{last},p={}", BASE64.encode(proof)), BASE64.encode(expected)))
    }
}

fn attribute<'a>(message: &'a str, name: &str) -> Option<&'a str> {
    message.split(',').find_map(|part| part.strip_prefix(name))
}

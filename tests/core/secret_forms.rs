//! What is refused as no secret at all, and that no real one is.

use fastrand::Rng;
use hookward::{
    ConfigError, Provider, Receiver, Secret,
    SecretError::{
        self, Encoding, Placeholder, SeveralSecrets, TrailingComment, VariableAssignment, WrongKind,
    },
    Verifier,
    scheme::Hmac,
    testing::generate_secret,
};
use hookward_tests::{TWILIO_URL, providers};

const HEX: &[u8] = b"0123456789abcdef";
const BASE64: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
const ALPHANUMERIC: &[u8] = BASE64.split_at(62).0;

fn refusal(provider: &Provider, text: &str) -> Option<SecretError> {
    match Verifier::new(provider.clone(), [Secret::new(text)]).err()? {
        ConfigError::Secret { cause, .. } => Some(cause),
        other => panic!("{other}"),
    }
}

#[test]
fn a_sample_stops_every_providers_receiver() {
    let acme = Provider::new("acme", "sig", Hmac::sha256("{body}"));
    for provider in hookward_tests::all_providers().chain([acme]) {
        for sample in [
            "whsec_your_webhook_secret_here",
            &format!("whsec_{}", "X".repeat(24)),
            &format!("whsec_{}=", "A".repeat(43)),
            &format!("your-{}-signing-secret", provider.name().split('-').next().unwrap()),
            &"0".repeat(32),
            "whsec_placeholder",
            "whsec_test123",
            "whsec_1234567890123456789012345678",
            "whsec_…",
            "whsec_********",
            "whsec_<your secret>",
            "v1,whsec_YourSecretGoesHere",
            "pdl_ntfset_xxxxxxxx_xxxxxxxx",
            "lin_wh_xxx",
            "undefined",
            "null",
            "[object Object]",
            "supersecret!",
            "CHANGE_ME_IN_PRODUCTION",
            "••••••••",
            "${{ secrets.HOOK }}",
            "<ask the administrator>",
        ] {
            let builder = Receiver::builder(provider.clone()).secret(Secret::new(sample));
            assert!(builder.build().is_err(), "{provider:?}: {sample}");
            assert_eq!(refusal(&provider, sample), Some(Placeholder), "{provider:?}: {sample}");
        }
    }
}

#[test]
fn what_is_pasted_around_a_secret_is_named() {
    for provider in providers(TWILIO_URL) {
        let secret = match provider.name() {
            "davi" | "github" => continue,
            "linear" => format!("lin_wh_{}", generate_secret(&provider).1),
            _ => generate_secret(&provider).1,
        };
        assert_eq!(refusal(&provider, &secret), None);
        for (pasted, cause) in [
            (format!("WEBHOOK_SECRET={secret}"), VariableAssignment),
            (format!("export KEY=\"{secret}\" # live"), VariableAssignment),
            (format!("secret: {secret}"), VariableAssignment),
            (format!("{secret} # live"), TrailingComment),
            (format!("{secret},{secret}"), SeveralSecrets),
            (format!("{secret}; {secret}"), SeveralSecrets),
            ("sk_test_Qm7Lp2Vx9Rt4".into(), WrongKind("an API key")),
            ("we_1Qm7Lp2Vx9Rt4Zk8Hn3Bc6Yd".into(), WrongKind("an endpoint's id")),
        ] {
            assert_eq!(refusal(&provider, &pasted), Some(cause), "{provider:?}: {pasted}");
        }
        assert!(
            matches!(refusal(&provider, &format!("{secret}!")), Some(Encoding(_))),
            "{provider:?}"
        );
    }
}

#[test]
fn a_shape_that_the_provider_never_issues_is_refused() {
    let hex = "9c41e07b5a3d82f6".repeat(2);
    for (provider, text) in [
        (Provider::stripe(), "whsec_xyz!".to_owned()),
        (Provider::stripe(), "whsec_Qm7Lp2".into()),
        (Provider::stripe(), hex.clone()),
        (Provider::paddle(), format!("whsec_{hex}")),
        (Provider::shopify(), hex[1..].into()),
        (Provider::slack(), hex[8..].into()),
        (Provider::twilio(TWILIO_URL), format!("AC{hex}")),
    ] {
        assert!(matches!(refusal(&provider, &text), Some(Encoding(_))), "{provider:?}: {text}");
    }
}

#[test]
fn a_passphrase_passes_where_the_user_chooses_the_secret() {
    for provider in [Provider::github(), Provider::linear(), Provider::polar(), Provider::davi()] {
        for passphrase in [
            "correct horse battery staple",
            "my secret is the otter, not the key",
            "my-webhook-secret-83714",
            "NAME=value # and more",
            "<p4ss>w0rd>",
            "川の向こうの灯台",
        ] {
            assert_eq!(refusal(&provider, passphrase), None, "{provider:?}: {passphrase}");
        }
    }
}

/// `HOOKWARD_SECRETS` sets how many of each.
#[test]
fn generated_secrets_of_each_real_form_pass() {
    let count = std::env::var("HOOKWARD_SECRETS").map_or(2_000, |count| count.parse().unwrap());
    let printable = Vec::from_iter(b'#'..=b'~');
    let mut random = Rng::with_seed(1);
    for (provider, prefix, alphabet, length) in [
        (Provider::doquill(), "whsec_", BASE64, 32),
        (Provider::standard(), "", BASE64, 32),
        (Provider::svix(), "whsec_", BASE64, 24),
        (Provider::openai(), "whsec_", BASE64, 43),
        (Provider::polar(), "whsec_", ALPHANUMERIC, 43),
        (Provider::stripe(), "whsec_", ALPHANUMERIC, 32),
        (Provider::stripe(), "whsec_", HEX, 64),
        (Provider::github(), "", HEX, 20),
        (Provider::github(), "x", &printable, 19),
        (Provider::davi(), "", ALPHANUMERIC, 24),
        (Provider::shopify(), "", HEX, 32),
        (Provider::shopify(), "shpss_", HEX, 32),
        (Provider::slack(), "", HEX, 32),
        (Provider::paddle(), "pdl_ntfset_01hq3v8k2m9x7c4b6n5t0wzrjd_", BASE64, 32),
        (Provider::linear(), "lin_wh_", ALPHANUMERIC, 44),
        (Provider::twilio(TWILIO_URL), "", HEX, 32),
    ] {
        for _ in 0..count {
            let digits = (0..length).map(|_| char::from(*random.choice(alphabet).unwrap()));
            let secret = String::from_iter(prefix.chars().chain(digits));
            assert_eq!(refusal(&provider, &secret), None, "{provider:?}: {secret}");
        }
    }
    let discord = Provider::discord_events();
    for _ in 0..count {
        let public = generate_secret(&discord).1;
        assert_eq!(refusal(&discord, &public), None, "{public}");
    }
}

// Prints signed webhook requests that the vendors' own SDKs accept. Run it through ./generate.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createHash, createHmac, createPrivateKey, createPublicKey, sign } from "node:crypto";
import { readFileSync } from "node:fs";
import querystring from "node:querystring";
import { mock } from "node:test";

import { LinearWebhookClient } from "@linear/sdk/webhooks";
import * as octokit from "@octokit/webhooks-methods";
import { Paddle } from "@paddle/paddle-node-sdk";
import { LogSeverity, shopifyApi } from "@shopify/shopify-api";
import "@shopify/shopify-api/adapters/web-api";
import { getHmac } from "@shopify/shopify-api/test-helpers";
import bolt from "@slack/bolt";
import discord from "discord-interactions";
import OpenAI from "openai";
import { Webhook as Standard } from "standardwebhooks";
import Stripe from "stripe";
import { Webhook as Svix } from "svix";
import twilio from "twilio";

/**
 * One entry of fixtures.json.
 * @typedef {object} Fixture
 * @property {string} provider
 * @property {string} name What the case is; unique within its provider.
 * @property {string} sdk Registry, package and version of the SDK that accepted it.
 * @property {boolean} signed_by_sdk False where the SDK only verifies.
 * @property {string} secret What a receiver is given.
 * @property {string} signing_secret The same, except for Discord: hex of the seed, then the public key.
 * @property {string | null} url The full URL, where it is signed.
 * @property {number} now The time of signing, in Unix seconds.
 * @property {Record<string, string>} headers
 * @property {string} signature_header
 * @property {string} body
 * @property {string | null} id The id to deduplicate on.
 * @property {string | null} event_type
 */

/**
 * How a provider signs and verifies. `accepts` refuses by returning false or by throwing.
 * @typedef {Pick<Fixture, "provider" | "sdk" | "signed_by_sdk" | "secret" | "signature_header"> & {
 *   signing_secret?: string,
 *   signature: (fixture: Fixture) => string | Promise<string>,
 *   accepts: (fixture: Fixture) => unknown,
 * }} Scheme
 */

/** @typedef {Pick<Fixture, "name" | "body" | "id" | "event_type"> & Partial<Pick<Fixture, "headers" | "url">>} Case */

const NOW = 1_790_000_000;
const ISO_NOW = new Date(NOW * 1000).toISOString();
// Every body holds this word in a value, so replacing it changes the content and keeps the syntax.
const MARK = "parcel";
const PLAIN = `${MARK} shipped`;
// Two-, three- and four-byte characters, and ones that JSON or forms must escape.
const NON_ASCII = `${MARK} größe 荷物 📦 "1+1" & 50%=½\n`;
const FORM = { "content-type": "application/x-www-form-urlencoded" };
const PINS = JSON.parse(readFileSync("package.json", "utf8")).devDependencies;

mock.timers.enable({ apis: ["Date"], now: NOW * 1000 });

/** @type {(name: string) => string} */
const npm = (name) => `npm ${name} ${PINS[name]}`;
/** @type {(label: string) => Buffer} 32 bytes of readable text. */
const fakeKey = (label) => Buffer.from(`fake-${label}-key`.padEnd(32, "0"));
/** @type {(label: string) => string} */
const whsec = (label) => `whsec_${fakeKey(label).toString("base64")}`;
/** @type {(key: string | Buffer, text: string, encoding?: "hex" | "base64") => string} */
const hmac = (key, text, encoding = "hex") => createHmac("sha256", key).update(text).digest(encoding);
/** @type {(fields: Record<string, string> | string[][]) => string} */
const form = (fields) => new URLSearchParams(fields).toString();

/** @type {Fixture[]} */
const fixtures = [];

/** @type {() => string} A UUID that no earlier fixture has. */
const uuid = () => `00000000-0000-4000-8000-${String(fixtures.length).padStart(12, "0")}`;
/** @type {(prefix: string) => string} An id that no earlier fixture has. */
const serial = (prefix) => `${prefix}${String(fixtures.length).padStart(8, "0")}`;

/**
 * Signs a case and keeps it, provided the SDK accepts it and refuses it with a changed body.
 * @param {Scheme} scheme
 * @param {Case} request
 * @returns {Promise<void>}
 */
async function add({ signature, accepts, ...scheme }, request) {
  /** @type {Fixture} */
  const fixture = {
    provider: scheme.provider,
    name: request.name,
    sdk: scheme.sdk,
    signed_by_sdk: scheme.signed_by_sdk,
    secret: scheme.secret,
    signing_secret: scheme.signing_secret ?? scheme.secret,
    url: request.url ?? null,
    now: NOW,
    headers: { "content-type": "application/json", ...request.headers },
    signature_header: scheme.signature_header,
    body: request.body,
    id: request.id,
    event_type: request.event_type,
  };
  fixture.headers[fixture.signature_header] = await signature(fixture);

  const label = `${fixture.provider} (${fixture.name})`;
  assert(await accepts(fixture), `${label}: the SDK refused it`);
  const changed = { ...fixture, body: fixture.body.replace(MARK, "packet") };
  const verdict = await Promise.resolve(changed).then(accepts).catch(() => false);
  assert.equal(verdict, false, `${label}: the SDK accepted a changed body`);
  fixtures.push(fixture);
}

/**
 * Adds a compact ASCII case and a pretty-printed non-ASCII one, which re-serialising would break.
 * @param {Scheme} scheme
 * @param {(text: string) => Omit<Case, "name" | "body"> & {json: object}} build
 * @param {string} [variant] Goes before the name.
 * @returns {Promise<void>}
 */
async function addPair(scheme, build, variant) {
  const prefix = variant ? `${variant}: ` : "";
  const plain = build(PLAIN);
  await add(scheme, { ...plain, name: `${prefix}plain`, body: JSON.stringify(plain.json) });
  const pretty = build(NON_ASCII);
  await add(scheme, { ...pretty, name: `${prefix}pretty non-ASCII`, body: `${JSON.stringify(pretty.json, null, 2)}\n` });
}

// Standard Webhooks and its users.

/** @type {(prefix: string, id: string, json: {type: string} & Record<string, unknown>) => Omit<Case, "name" | "body"> & {json: object}} */
const standardCase = (prefix, id, json) => ({
  json,
  id,
  event_type: json.type,
  headers: { [`${prefix}-id`]: id, [`${prefix}-timestamp`]: `${NOW}` },
});
/** @type {(key: string | Buffer) => Scheme["signature"]} */
const standardSignature = (key) => (f) => `v1,${hmac(key, `${f.id}.${f.now}.${f.body}`, "base64")}`;

for (const [provider, sdk, prefix, Webhook] of /** @type {const} */ ([
  ["standard", "standardwebhooks", "webhook", Standard],
  ["svix", "svix", "svix", Svix],
])) {
  await addPair(
    {
      provider,
      sdk: npm(sdk),
      signed_by_sdk: true,
      secret: whsec(provider),
      signature_header: `${prefix}-signature`,
      signature: (f) => new Webhook(f.secret).sign(String(f.id), new Date(), f.body),
      accepts: (f) => new Webhook(f.secret).verify(f.body, f.headers),
    },
    (note) => standardCase(prefix, serial("msg_fake"), { type: "shipment.sent", timestamp: ISO_NOW, data: { note } }),
  );
}

for (const [variant, secret] of [
  ["whsec_ secret", whsec("openai")],
  ["unprefixed secret", fakeKey("openai").toString()],
]) {
  await addPair(
    {
      provider: "openai",
      sdk: npm("openai"),
      signed_by_sdk: false,
      secret,
      signature_header: "webhook-signature",
      signature: standardSignature(fakeKey("openai")),
      accepts: (f) => new OpenAI({ apiKey: "fake" }).webhooks.unwrap(f.body, f.headers, f.secret),
    },
    (value) =>
      standardCase("webhook", serial("wh_fake"), {
        id: serial("evt_fake"),
        object: "event",
        created_at: NOW,
        type: "realtime.call.incoming",
        data: { call_id: "rtc_fake", sip_headers: [{ name: "Subject", value }] },
      }),
    variant,
  );
}

// One secret serves both derivations, since nothing in a secret tells which of them applies.
const polarSecret = whsec("polar").replace("=", "");
for (const [variant, key] of /** @type {const} */ ([
  ["decoded key", fakeKey("polar")],
  ["raw key", polarSecret],
])) {
  await addPair(
    {
      provider: "polar",
      sdk: `PyPI polar-sdk ${python(["-c", "from importlib.metadata import version; print(version('polar-sdk'))"])}`,
      signed_by_sdk: false,
      secret: polarSecret,
      signature_header: "webhook-signature",
      signature: standardSignature(key),
      accepts: (f) => python(["check_polar.py"], JSON.stringify(f)) === "true",
    },
    (name) =>
      standardCase("webhook", uuid(), {
        type: "member.created",
        timestamp: ISO_NOW,
        api_version: "2026-10",
        data: {
          id: "fake-member",
          created_at: ISO_NOW,
          modified_at: null,
          customer_id: "fake-customer",
          email: "billing@example.com",
          name,
          external_id: null,
          role: "member",
        },
      }),
    variant,
  );
}

/**
 * @param {string[]} args
 * @param {string} [input]
 * @returns {string} What Python printed.
 */
function python(args, input) {
  return execFileSync("python3", args, { input, encoding: "utf8" }).trim();
}

// Stripe

await addPair(
  {
    provider: "stripe",
    sdk: npm("stripe"),
    signed_by_sdk: true,
    // Valid base64, so that a receiver which wrongly decodes it gets another key.
    secret: "whsec_fakeStripeSecret",
    signature_header: "stripe-signature",
    signature: (f) => Stripe.webhooks.generateTestHeaderString({ payload: f.body, secret: f.secret, timestamp: f.now }),
    accepts: (f) => Stripe.webhooks.constructEvent(f.body, f.headers["stripe-signature"], f.secret),
  },
  (description) => {
    const id = serial("evt_fake");
    const type = "payment_intent.succeeded";
    const object = { id: "pi_fake", object: "payment_intent", amount: 1250, currency: "eur", description };
    return {
      json: { id, object: "event", created: NOW, data: { object }, livemode: false, type },
      headers: { "content-type": "application/json; charset=utf-8" },
      id,
      event_type: type,
    };
  },
);

// GitHub

/** @type {Scheme} */
const github = {
  provider: "github",
  sdk: npm("@octokit/webhooks-methods"),
  signed_by_sdk: true,
  secret: "fake-github-secret",
  signature_header: "x-hub-signature-256",
  signature: (f) => octokit.sign(f.secret, f.body),
  accepts: (f) => octokit.verify(f.secret, f.body, f.headers["x-hub-signature-256"]),
};
/** @type {Parameters<typeof addPair>[1]} */
const issueOpened = (title) => ({
  json: { action: "opened", issue: { id: 11, number: 1, title }, repository: { id: 12, full_name: "example/depot" } },
  headers: { "x-github-delivery": uuid(), "x-github-event": "issues" },
  id: uuid(),
  event_type: "issues",
});
await addPair(github, issueOpened);
const issue = issueOpened(NON_ASCII);
await add(github, {
  ...issue,
  name: "form",
  headers: { ...issue.headers, ...FORM },
  body: form({ payload: JSON.stringify(issue.json) }),
});

// Shopify

await addPair(
  {
    provider: "shopify",
    sdk: npm("@shopify/shopify-api"),
    signed_by_sdk: true,
    secret: "fake-shopify-secret",
    signature_header: "x-shopify-hmac-sha256",
    signature: (f) => getHmac(f.body, f.secret),
    accepts: async (f) => {
      const { webhooks } = shopifyApi({
        apiKey: "fake",
        apiSecretKey: f.secret,
        apiVersion: f.headers["x-shopify-api-version"],
        hostName: "example.com",
        isEmbeddedApp: false,
        logger: { level: LogSeverity.Error },
      });
      const rawRequest = new Request("https://example.com/", { method: "POST", headers: f.headers });
      return (await webhooks.validate({ rawBody: f.body, rawRequest })).valid;
    },
  },
  (note) => ({
    json: { id: 21, admin_graphql_api_id: "gid://shopify/Order/21", currency: "EUR", total_price: "12.50", note },
    headers: {
      "x-shopify-api-version": "2026-04",
      "x-shopify-event-id": serial("fake-event-"),
      "x-shopify-shop-domain": "example.myshopify.com",
      "x-shopify-topic": "orders/create",
      "x-shopify-triggered-at": ISO_NOW,
      "x-shopify-webhook-id": uuid(),
    },
    id: uuid(),
    event_type: "orders/create",
  }),
);

// Slack

/** @type {Scheme} */
const slack = {
  provider: "slack",
  sdk: npm("@slack/bolt"),
  signed_by_sdk: false,
  secret: "fake-slack-secret",
  signature_header: "x-slack-signature",
  signature: (f) => `v0=${hmac(f.secret, `v0:${f.now}:${f.body}`)}`,
  accepts: (f) => bolt.isValidSlackRequest({ signingSecret: f.secret, body: f.body, headers: f.headers }),
};
const slackTime = { "x-slack-request-timestamp": `${NOW}` };
await addPair(
  slack,
  (text) => ({
    json: {
      type: "event_callback",
      team_id: "TFAKE",
      event: { type: "app_mention", user: "UFAKE", channel: "CFAKE", text, ts: `${NOW}.000100` },
      event_id: serial("EvFAKE"),
      event_time: NOW,
    },
    headers: slackTime,
    id: serial("EvFAKE"),
    event_type: "app_mention",
  }),
  "event",
);
await add(slack, {
  name: "slash command form",
  headers: { ...FORM, ...slackTime },
  body: form({ team_id: "TFAKE", user_id: "UFAKE", command: "/track", text: NON_ASCII, trigger_id: "1.2.fake" }),
  id: null,
  event_type: "/track",
});
const actions = [{ type: "button", action_id: "track", value: NON_ASCII }];
await add(slack, {
  name: "interactivity form",
  headers: { ...FORM, ...slackTime },
  body: form({ payload: JSON.stringify({ type: "block_actions", user: { id: "UFAKE" }, trigger_id: "1.3.fake", actions }) }),
  id: null,
  event_type: "block_actions",
});

// Paddle

await addPair(
  {
    provider: "paddle",
    sdk: npm("@paddle/paddle-node-sdk"),
    signed_by_sdk: false,
    secret: "pdl_ntfset_fake_secret",
    signature_header: "paddle-signature",
    signature: (f) => `ts=${f.now};h1=${hmac(f.secret, `${f.now}:${f.body}`)}`,
    accepts: (f) => new Paddle("fake").webhooks.unmarshal(f.body, f.secret, f.headers["paddle-signature"]),
  },
  (name) => ({
    json: {
      event_id: serial("evt_fake"),
      event_type: "product.created",
      occurred_at: ISO_NOW,
      notification_id: serial("ntf_fake"),
      data: { id: "pro_fake", name, type: "standard", tax_category: "standard", status: "active" },
    },
    id: serial("evt_fake"),
    event_type: "product.created",
  }),
);

// Linear

await addPair(
  {
    provider: "linear",
    sdk: npm("@linear/sdk"),
    signed_by_sdk: false,
    secret: "lin_wh_fake_secret",
    signature_header: "linear-signature",
    signature: (f) => hmac(f.secret, f.body),
    accepts: (f) => new LinearWebhookClient(f.secret).verify(Buffer.from(f.body), f.headers["linear-signature"]),
  },
  (title) => ({
    json: {
      action: "create",
      type: "Issue",
      createdAt: ISO_NOW,
      data: { id: "fake-issue", title },
      organizationId: "fake-organization",
      webhookTimestamp: NOW * 1000,
      webhookId: "fake-webhook",
    },
    headers: { "content-type": "application/json; charset=utf-8", "linear-delivery": uuid(), "linear-event": "Issue" },
    id: uuid(),
    event_type: "Issue",
  }),
);

// Twilio

/** @type {(fixture: Fixture) => boolean} */
const isForm = (f) => f.headers["content-type"] === FORM["content-type"];
/** @type {Scheme} */
const twilioScheme = {
  provider: "twilio",
  sdk: npm("twilio"),
  signed_by_sdk: true,
  secret: "fake-twilio-auth-token",
  signature_header: "x-twilio-signature",
  signature: (f) => twilio.getExpectedTwilioSignature(f.secret, f.url, isForm(f) ? querystring.parse(f.body) : {}),
  accepts: (f) =>
    isForm(f)
      ? twilio.validateRequest(f.secret, f.headers["x-twilio-signature"], f.url, querystring.parse(f.body))
      : twilio.validateRequestWithBody(f.secret, f.headers["x-twilio-signature"], f.url, f.body),
};
const TWILIO_URL = "https://example.com/hooks/twilio";
/** @type {(name: string, url: string, body: string, headers?: Record<string, string>) => Promise<void>} */
const addTwilio = (name, url, body, headers) =>
  add(twilioScheme, { name, url, body, headers: { ...headers, "i-twilio-idempotency-token": uuid() }, id: uuid(), event_type: null });
/** @type {(Body: string) => Record<string, string>} Unsorted, with an empty value. */
const sms = (Body) => ({ To: "+12025550100", From: "+12025550101", FromCity: "", MessageSid: "SMfake", Body, AccountSid: "ACfake" });

await addTwilio("form", TWILIO_URL, form(sms(PLAIN)), FORM);
await addTwilio(
  "form with repeated and non-ASCII values",
  `${TWILIO_URL}?z=1&a=two%20words`,
  `${form(sms(NON_ASCII))}&${form(["zone", "été", "Zone", "zone", "area"].map((tag) => ["Tag", tag]))}&lower=1`,
  FORM,
);
await addTwilio("form, URL with a port", "https://example.com:8443/hooks/twilio", form(sms(PLAIN)), FORM);
for (const [name, body] of [
  ["plain", JSON.stringify(sms(PLAIN))],
  ["pretty non-ASCII", `${JSON.stringify(sms(NON_ASCII), null, 2)}\n`],
]) {
  const digest = createHash("sha256").update(body).digest("hex");
  await addTwilio(`JSON with bodySHA256: ${name}`, `${TWILIO_URL}?bodySHA256=${digest}`, body);
}

// Discord

const seed = fakeKey("discord");
// Node takes an Ed25519 seed as PKCS #8, which is a fixed prefix and then the seed.
const pkcs8 = Buffer.concat([Buffer.from("302e020100300506032b657004220420", "hex"), seed]);
const privateKey = createPrivateKey({ key: pkcs8, format: "der", type: "pkcs8" });
const publicKey = createPublicKey(privateKey).export({ format: "der", type: "spki" }).subarray(-32).toString("hex");
/** @type {(provider: string) => Scheme} */
const discordScheme = (provider) => ({
  provider,
  sdk: npm("discord-interactions"),
  signed_by_sdk: false,
  secret: publicKey,
  signing_secret: seed.toString("hex") + publicKey,
  signature_header: "x-signature-ed25519",
  signature: (f) => sign(null, Buffer.from(`${f.now}${f.body}`), privateKey).toString("hex"),
  accepts: (f) => discord.verifyKey(f.body, f.headers["x-signature-ed25519"], f.headers["x-signature-timestamp"], f.secret),
});
const discordTime = { "x-signature-timestamp": `${NOW}` };
await addPair(discordScheme("discord-interactions"), (value) => ({
  json: {
    application_id: "31",
    data: { id: "32", name: "track", type: 1, options: [{ name: "note", type: 3, value }] },
    id: serial("10000000000"),
    token: "fake-token",
    type: 2,
    version: 1,
  },
  headers: discordTime,
  id: serial("10000000000"),
  event_type: "2",
}));
await addPair(discordScheme("discord-events"), (content) => ({
  json: {
    version: 1,
    application_id: "31",
    type: 1,
    event: { type: "LOBBY_MESSAGE_CREATE", timestamp: ISO_NOW, data: { id: "33", type: 0, content, lobby_id: "34" } },
  },
  headers: discordTime,
  id: null,
  event_type: "LOBBY_MESSAGE_CREATE",
}));

console.log(JSON.stringify(fixtures, null, 2));

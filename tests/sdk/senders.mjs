// Prints requests of further senders, each accepted by its vendor's SDK and refused once altered.
// Run it through ./generate. It contacts nothing: the SDKs that fetch keys are handed them.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createHmac, generateKeyPairSync, sign, X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import https from "node:https";
import { Readable } from "node:stream";
import { mock } from "node:test";
import { promisify } from "node:util";
import { crc32 } from "node:zlib";

import adyen from "@adyen/api-library";
import { verifyWebhook } from "@clerk/backend/webhooks";
import hubspot from "@hubspot/api-client";
import notion from "@notionhq/client";
import sendgrid from "@sendgrid/eventwebhook";
import { WorkOS } from "@workos-inc/node";
import { AwsLambdaReceiver } from "@zoom/rivet/users";
import { OAuth2Client } from "google-auth-library";
import Razorpay from "razorpay";
import { Resend } from "resend";
import SnsValidator from "sns-validator";
import { WebhooksHelper } from "square";
import { Webhook } from "standardwebhooks";

// The package does not export it.
import whatsapp from "./node_modules/whatsapp/build/utils.js";

/** @typedef {{ headers: Record<string, string>, body: string }} Signed */
/** @typedef {[id: string | null, type: string | null][]} Events */

const NOW = 1_790_000_000;
const ISO = new Date(NOW * 1000).toISOString();
const NOTE = 'parcel größe 荷物 📦 "1+1" & 50%';
const URL = "https://example.com/hook";
const KEY = "fake-key-q8Vn2xLr5TzKd0Wc";
const PINS = JSON.parse(readFileSync("package.json", "utf8")).devDependencies;
const fixtures = [];
mock.timers.enable({ apis: ["Date"], now: NOW * 1000 });

/** @type {(text: string, encoding: "hex" | "base64") => string} */
const hmac = (text, encoding) => createHmac("sha256", KEY).update(text).digest(encoding);
/** @type {(key: import("node:crypto").KeyObject) => string} */
const spki = (key) => key.export({ type: "spki", format: "der" }).toString("base64");

/** @type {(provider: string, sdk: string, secret: string, signed: Signed, events: Events, accepts: (signed: Signed) => unknown) => Promise<void>} */
async function add(provider, sdk, secret, signed, events, accepts) {
  assert.notEqual(await accepts(signed), false, provider);
  const altered = provider === "google-pubsub"
    ? { ...signed, headers: { authorization: `${signed.headers.authorization.slice(0, -8)}AAAAAAAA` } }
    : { ...signed, body: signed.body.replaceAll("parcel", "packet") };
  assert.equal(await (async () => accepts(altered))().catch(() => false), false, `${provider}, altered`);
  fixtures.push({ provider, sdk: sdk in PINS ? `npm ${sdk} ${PINS[sdk]}` : sdk, secret, now: NOW, ...signed, events, altered });
}

const whsec = `whsec_${Buffer.from(KEY).toString("base64")}`;
/** @type {(prefix: string, json: object) => Signed} */
function standard(prefix, json) {
  const body = JSON.stringify(json);
  const signature = new Webhook(whsec).sign("msg_1", new Date(), body);
  return { body, headers: { [`${prefix}-id`]: "msg_1", [`${prefix}-timestamp`]: `${NOW}`, [`${prefix}-signature`]: signature } };
}
await add("clerk", "@clerk/backend", whsec, standard("svix", { type: "user.created", data: { note: NOTE } }),
  [["msg_1", "user.created"]], (s) => verifyWebhook(new Request(URL, { method: "POST", ...s }), { signingSecret: whsec }));
await add("resend", "resend", whsec, standard("svix", { type: "email.sent", data: { note: NOTE } }), [["msg_1", "email.sent"]],
  ({ body, headers }) => new Resend("re_fake").webhooks.verify({
    payload: body, webhookSecret: whsec,
    headers: { id: headers["svix-id"], timestamp: headers["svix-timestamp"], signature: headers["svix-signature"] },
  }));
/** @type {(signed: Signed) => unknown} */
const isStandard = (s) => new Webhook(whsec).verify(s.body, s.headers);
await add("gitlab", "standardwebhooks", whsec, standard("webhook", { object_kind: "push", note: NOTE }), [["msg_1", "push"]], isStandard);
const rotated = standard("webhook", { user_id: NOTE });
rotated.headers["webhook-signature"] = `v1,${hmac("old", "base64")}, ${rotated.headers["webhook-signature"]}`;
await add("supabase", "standardwebhooks", `v1,${whsec}`, rotated, [["msg_1", null]], isStandard);

let body = JSON.stringify({ event: "payment.captured", payload: { note: NOTE } });
await add("razorpay", "razorpay", KEY, { body, headers: { "x-razorpay-signature": hmac(body, "hex"), "x-razorpay-event-id": "e1" } },
  [["e1", "payment.captured"]], (s) => Razorpay.validateWebhookSignature(s.body, s.headers["x-razorpay-signature"], KEY));

body = JSON.stringify({ id: "e1", type: "page.created", data: { note: NOTE } });
await add("notion", "@notionhq/client", KEY,
  { body, headers: { "x-notion-signature": await notion.signWebhookPayload({ body, verificationToken: KEY }) } }, [["e1", "page.created"]],
  (s) => notion.verifyWebhookSignature({ body: s.body, signature: s.headers["x-notion-signature"], verificationToken: KEY }));

body = JSON.stringify({ object: "whatsapp_business_account", entry: [{ id: "1", changes: [{ value: NOTE }] }] });
await add("meta", "whatsapp", KEY, { body, headers: { "x-hub-signature-256": `sha256=${hmac(body, "hex")}` } }, [[null, "whatsapp_business_account"]],
  (s) => s.headers["x-hub-signature-256"] === `sha256=${whatsapp.generateXHub256Sig(s.body, KEY)}`);

mock.method(console, "debug", () => {});
const zoom = new AwsLambdaReceiver({ webhooksSecretToken: KEY }).start();
body = JSON.stringify({ event: "meeting.started", payload: { note: NOTE } });
await add("zoom", "@zoom/rivet", KEY,
  { body, headers: { "x-zm-request-timestamp": `${NOW}`, "x-zm-signature": `v0=${hmac(`v0:${NOW}:${body}`, "hex")}` } },
  [[null, "meeting.started"]], async (s) => (await zoom(s, {})).statusCode === 200);

const { webhooks } = new WorkOS("sk_fake");
const payload = { id: "event_1", event: "user.created", data: { note: NOTE } };
await add("workos", "@workos-inc/node", KEY,
  { body: JSON.stringify(payload), headers: { "workos-signature": `t=${NOW}000, v1=${await webhooks.computeSignature(`${NOW}000`, payload, KEY)}` } },
  [["event_1", "user.created"]], (s) => webhooks.verifyHeader({ payload: JSON.parse(s.body), sigHeader: s.headers["workos-signature"], secret: KEY }));

body = JSON.stringify({ event_id: "e1", type: "payment.created", data: { note: NOTE } });
await add("square", "square", KEY, { body, headers: { "x-square-hmacsha256-signature": hmac(URL + body, "base64") } }, [["e1", "payment.created"]],
  (s) => WebhooksHelper.verifySignature({
    requestBody: s.body, signatureHeader: s.headers["x-square-hmacsha256-signature"], signatureKey: KEY, notificationUrl: URL,
  }));

body = JSON.stringify([7, 8].map((objectId) => (
  { eventId: 1, portalId: 2, subscriptionId: 3, occurredAt: 4, objectId, subscriptionType: "contact.creation", note: NOTE })));
const v3 = { clientSecret: KEY, url: URL, timestamp: NOW * 1000, signatureVersion: "v3" };
await add("hubspot", "@hubspot/api-client", KEY,
  { body, headers: { "x-hubspot-request-timestamp": `${NOW}000`, "x-hubspot-signature-v3": hubspot.Signature.getSignature("POST", "v3", { ...v3, requestBody: body }) } },
  [["1:2:3:4:7", "contact.creation"], ["1:2:3:4:8", "contact.creation"]],
  (s) => hubspot.Signature.isValid({ ...v3, requestBody: s.body, signature: s.headers["x-hubspot-signature-v3"] }));

const validator = new adyen.hmacValidator();
const hexKey = Buffer.from(KEY).toString("hex");
const notificationItems = [{ eventCode: "AUTHORISATION" }, { eventCode: "REFUND", originalReference: "P0" }].map((fields) => {
  const item = { pspReference: "P1", merchantAccountCode: "Shop", merchantReference: `a:${NOTE}`, amount: { value: 1130, currency: "EUR" }, success: "true", ...fields };
  return { NotificationRequestItem: { ...item, additionalData: { hmacSignature: validator.calculateHmac(item, hexKey) } } };
});
const reference = `a%3A${NOTE.replace("%", "%25")}`;
await add("adyen", "@adyen/api-library", hexKey, { body: JSON.stringify({ live: "false", notificationItems }, null, 1), headers: {} },
  [[`P1:AUTHORISATION:true:Shop:1130:EUR::${reference}`, "AUTHORISATION"], [`P1:REFUND:true:Shop:1130:EUR:P0:${reference}`, "REFUND"]],
  (s) => JSON.parse(s.body).notificationItems.every((item) => validator.validateHMAC(item.NotificationRequestItem, hexKey)));

const p256 = generateKeyPairSync("ec", { namedCurve: "P-256" });
const grid = new sendgrid.EventWebhook();
const [SIGNATURE, TIME] = ["signature", "timestamp"].map((name) => `x-twilio-email-event-webhook-${name}`);
body = `${JSON.stringify(["open", "click"].map((event, index) => ({ sg_event_id: `e${index}`, event, note: NOTE })))}\r\n`;
// One with a low S and one with a high S, which some libraries refuse.
for (const isHigh of [false, true]) {
  let der;
  do der = sign("sha256", Buffer.from(`${NOW}${body}`), p256.privateKey);
  while ((der[5 + der[3]] === 33) !== isHigh);
  await add("sendgrid", "@sendgrid/eventwebhook", spki(p256.publicKey), { body, headers: { [SIGNATURE]: der.toString("base64"), [TIME]: `${NOW}` } },
    [["e0", "open"], ["e1", "click"]],
    (s) => grid.verifySignature(grid.convertPublicKeyToECDSA(spki(p256.publicKey)), s.body, s.headers[SIGNATURE], s.headers[TIME]));
}

execFileSync("openssl", ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test", "-keyout", "key.pem", "-out", "cert.pem"], { stdio: "ignore" });
const [rsa, certificate] = ["key.pem", "cert.pem"].map((file) => readFileSync(file, "utf8"));
const rsaPublic = spki(new X509Certificate(certificate).publicKey);
mock.method(https, "get", (_, answer) => {
  answer(Object.assign(Readable.from([certificate]), { statusCode: 200 }));
  return { on() {} };
});
const sns = new SnsValidator();
for (const [version, hash, extra] of [
  ["1", "sha1", { Type: "Notification", Subject: "Hello" }],
  ["2", "sha256", { Type: "Notification" }],
  ["1", "sha1", { Type: "SubscriptionConfirmation", Token: "t", SubscribeURL: "https://sns.us-east-1.amazonaws.com/?Token=t" }],
]) {
  const fields = { Message: `${NOTE}\nline`, MessageId: "m1", Timestamp: ISO, TopicArn: "arn:aws:sns:us-east-1:000000000000:example", ...extra };
  const content = Object.keys(fields).toSorted().map((name) => `${name}\n${fields[name]}\n`).join("");
  body = JSON.stringify({
    ...fields, SignatureVersion: version, Signature: sign(hash, Buffer.from(content), rsa).toString("base64"),
    SigningCertURL: "https://sns.us-east-1.amazonaws.com/SimpleNotificationService-0.pem",
  });
  await add("sns", "sns-validator", rsaPublic, { body, headers: {} }, [["m1", extra.Type]], (s) => promisify(sns.validate.bind(sns))(s.body));
}

const webhookId = "0EXAMPLE000000000";
body = JSON.stringify({ id: "WH-1", event_type: "PAYMENT.CAPTURE.COMPLETED", resource: { note: NOTE } });
await add("paypal", "PyPI paypalrestsdk 1.13.3", rsaPublic,
  {
    body,
    headers: {
      "paypal-transmission-id": "t1", "paypal-transmission-time": ISO, "paypal-cert-url": "https://api.paypal.com/v1/notifications/certs/CERT-0",
      "paypal-transmission-sig": sign("sha256", Buffer.from(`t1|${ISO}|${webhookId}|${crc32(body)}`), rsa).toString("base64"),
    },
  },
  [["WH-1", "PAYMENT.CAPTURE.COMPLETED"]],
  (s) => JSON.parse(execFileSync("python", ["check_paypal.py"], { input: JSON.stringify({ ...s, certificate, webhookId }), stdio: "pipe" })));

const claims = { iss: "https://accounts.google.com", aud: URL, email: "push@example.com", email_verified: true, iat: NOW - 3000, exp: NOW + 600 };
const unsigned = [{ alg: "RS256", kid: "k1", typ: "JWT" }, claims].map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
await add("google-pubsub", "google-auth-library", rsaPublic,
  {
    body: JSON.stringify({ subscription: "s", message: { messageId: "m1", data: "" } }),
    headers: { authorization: `Bearer ${unsigned}.${sign("sha256", Buffer.from(unsigned), rsa).toString("base64url")}` },
  },
  [["m1:s", null]], (s) => new OAuth2Client().verifySignedJwtWithCertsAsync(s.headers.authorization.slice(7), { k1: certificate }, URL, [claims.iss]));

console.log(JSON.stringify(fixtures, null, 2));

//! The text before a line's id. Its last field is cut or padded to the line's length.

use fastrand::Rng;

const METHODS: &[&str] = &["GET", "GET", "GET", "GET", "POST", "POST", "PUT", "DELETE"];
const PATHS: &[&str] = &[
    "/api/v2/orders/",
    "/api/v2/customers/",
    "/products/detail?item=",
    "/static/img/thumb/",
    "/search?sort=price&page=",
    "/api/v2/cart/items/",
    "/account/invoices/",
    "/blog/archive/post-",
];
const STATUSES: &[&str] = &["200", "200", "200", "200", "200", "304", "302", "404", "500"];
const BROWSERS: &[&str] = &[
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/126.0.0.0 Safari/537.36",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Mobile/15E148",
    "Mozilla/5.0 (Linux; Android 14; Pixel 8) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/125.0.0.0 Mobile Safari",
    "Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/17.4 Safari",
];
const LEVELS: &[&str] = &["INFO", "INFO", "INFO", "DEBUG", "WARN", "ERROR"];
const SERVICES: &[&str] = &["checkout", "catalog", "payments", "search", "accounts", "shipping"];
const STEPS: &[&str] = &[
    "validated the request against the current schema and found no violations, took ms=",
    "loaded the customer profile from the regional cache after a miss in the local one, took ms=",
    "reserved stock in the nearest warehouse and scheduled the release of the hold, took ms=",
    "called the pricing service with the promotions that apply to this basket, took ms=",
    "acquired a connection from the primary database pool and began a transaction, took ms=",
    "published the change to the order events topic and received the acknowledgement, took ms=",
    "refreshed the access token of the session because it was about to expire, took ms=",
    "rendered the response with the locale and currency of the storefront, took ms=",
];

pub fn access(rng: &mut Rng, number: u64, out: &mut Vec<u8>) {
    let client = push_client(rng, out);
    push(" - - [14/Mar/2026:", out);
    push_time(number / 200, out);
    push(" +0000] \"", out);
    push_request(rng, out);
    push(" HTTP/1.1\" ", out);
    push(pick(rng, STATUSES), out);
    push(" ", out);
    push_digits::<4>(rng.u64(1000..10_000), out);
    push(" ", out);
    push_hex::<8>(rng, out);
    push(" \"-\" \"", out);
    push(BROWSERS[client % BROWSERS.len()], out);
}

pub fn json(rng: &mut Rng, number: u64, end: usize, out: &mut Vec<u8>) {
    push("{\"time\":\"2026-03-14T", out);
    push_time(number / 200, out);
    push(".", out);
    push_digits::<3>(number % 200 * 5 + rng.u64(..5), out);
    push("Z\",\"level\":\"", out);
    push(pick(rng, LEVELS), out);
    push("\",\"service\":\"", out);
    push(pick(rng, SERVICES), out);
    push("\",\"environment\":\"production\",\"region\":\"eu-west\",\"trace\":\"", out);
    push_hex::<32>(rng, out);
    push("\",\"span\":\"", out);
    push_hex::<16>(rng, out);
    push("\",\"parent\":\"", out);
    push_hex::<16>(rng, out);
    push("\",\"session\":\"", out);
    push_hex::<32>(rng, out);
    push("\",\"user\":\"", out);
    push_digits::<8>(rng.u64(..100_000_000), out);
    push("\",\"client\":\"", out);
    let client = push_client(rng, out);
    push("\",\"request\":\"", out);
    push_request(rng, out);
    push("\",\"status\":", out);
    push(pick(rng, STATUSES), out);
    push(",\"browser\":\"", out);
    push(BROWSERS[client % BROWSERS.len()], out);
    push("\",\"message\":\"", out);
    while out.len() < end {
        push(pick(rng, STEPS), out);
        push_digits::<5>(rng.u64(..100_000), out);
        push("; ", out);
    }
}

/// A few clients make most of the requests.
fn push_client(rng: &mut Rng, out: &mut Vec<u8>) -> usize {
    let client = rng.u64(..40) * rng.u64(..40);
    push("10.", out);
    push_digits::<2>(10 + client % 7, out);
    push(".", out);
    push_digits::<3>(100 + client * 31 % 151, out);
    push(".", out);
    push_digits::<3>(100 + client * 17 % 149, out);
    client as usize
}

fn push_request(rng: &mut Rng, out: &mut Vec<u8>) {
    push(pick(rng, METHODS), out);
    push(" ", out);
    push(pick(rng, PATHS), out);
    push_digits::<5>(rng.u64(..100_000), out);
}

fn push_time(seconds: u64, out: &mut Vec<u8>) {
    push_digits::<2>(seconds / 3600 % 24, out);
    push(":", out);
    push_digits::<2>(seconds / 60 % 60, out);
    push(":", out);
    push_digits::<2>(seconds % 60, out);
}

fn push_hex<const WIDTH: usize>(rng: &mut Rng, out: &mut Vec<u8>) {
    let bits = rng.u128(..);
    out.extend((0..WIDTH).map(|digit| b"0123456789abcdef"[(bits >> (4 * digit) & 15) as usize]));
}

pub fn push_digits<const WIDTH: usize>(mut value: u64, out: &mut Vec<u8>) {
    let mut digits = [0; WIDTH];
    for digit in digits.iter_mut().rev() {
        *digit = b'0' + (value % 10) as u8;
        value /= 10;
    }
    out.extend_from_slice(&digits);
}

fn pick(rng: &mut Rng, choices: &[&'static str]) -> &'static str {
    choices[rng.usize(..choices.len())]
}

fn push(text: &str, out: &mut Vec<u8>) {
    out.extend_from_slice(text.as_bytes());
}

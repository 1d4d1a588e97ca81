//! Middleware that rejects cross-site requests, authenticates clients, and sets the security headers.
//!
//! On loopback no token is required. Otherwise a drone sends a bearer token, and a browser sends a cookie.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::extract::{Query, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{Html, IntoResponse, Redirect, Response};

use super::tiles::TileSource;
use super::{Pairing, grpc};
use crate::link::is_loopback;

/// With the `__Host-` prefix, a browser accepts the cookie only from this exact host and over TLS.
const COOKIE_NAME: &str = "__Host-pylonwatch";
/// The cookie expires after one year.
const COOKIE_ATTRIBUTES: &str = "Path=/; Secure; HttpOnly; SameSite=Lax; Max-Age=31536000";
/// The form that asks for the UI token and submits it as `/?key=TOKEN`.
const LOGIN_PAGE: &str = include_str!("../../web/key.html");
/// The assets of `LOGIN_PAGE`, which are served without authentication.
const PUBLIC_PATHS: [&str; 2] = ["/styles/base.css", "/icon.svg"];

struct AuthState {
    /// `None` if the server listens on loopback.
    token_hashes: Option<TokenHashes>,
    content_security_policy: HeaderValue,
}

/// Tokens are compared by their hashes, because `blake3::Hash` equality takes constant time.
struct TokenHashes {
    ui: blake3::Hash,
    drone: blake3::Hash,
}

/// `pairing` is `None` on loopback. The content security policy allows images from the server of `tiles`.
pub fn with_auth_layer(router: Router, pairing: Option<&Pairing>, tiles: &TileSource) -> Result<Router> {
    let token_hashes = pairing
        .map(|pairing| TokenHashes { ui: hash_token(&pairing.ui_token), drone: hash_token(&pairing.credential.token) });
    let policy = format!(
        "default-src 'self'; img-src 'self' data: {}; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
        tiles.origin().unwrap_or_default()
    );
    let auth_state = AuthState { token_hashes, content_security_policy: policy.try_into()? };
    Ok(router.layer(from_fn_with_state(Arc::new(auth_state), handle_request)))
}

async fn handle_request(State(auth_state): State<Arc<AuthState>>, request: Request, next: Next) -> Response {
    let mut response = match intercept_request(&request, auth_state.token_hashes.as_ref()) {
        Some(response) => response,
        None => next.run(request).await,
    };
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_SECURITY_POLICY, auth_state.content_security_policy.clone());
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert("cross-origin-resource-policy", HeaderValue::from_static("same-origin"));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}

/// Returns a rejection or a login redirect, or `None` if `request` may proceed to its handler.
fn intercept_request(request: &Request, token_hashes: Option<&TokenHashes>) -> Option<Response> {
    let host = get_host(request);
    let has_loopback_host = host.as_ref().is_some_and(|host| is_loopback(host.host()));
    if token_hashes.is_none() && !has_loopback_host {
        // DNS rebinding: a site that resolves its own name to 127.0.0.1 would be same-origin with this server.
        let message = "the Host header is not a loopback name; open this page as localhost";
        return Some((StatusCode::FORBIDDEN, message).into_response());
    }
    if is_cross_site_request(request, host.as_ref()) {
        return Some((StatusCode::FORBIDDEN, "cross-site requests are not allowed").into_response());
    }
    match token_hashes {
        None => None,
        Some(hashes) if request.uri().path() == grpc::DELIVER_PATH => intercept_drone_request(request, hashes.drone),
        Some(hashes) => intercept_browser_request(request, hashes.ui),
    }
}

/// Returns a gRPC error unless the bearer token has `expected_hash`.
fn intercept_drone_request(request: &Request, expected_hash: blake3::Hash) -> Option<Response> {
    let token = get_header(request, "authorization").and_then(|value| value.strip_prefix("Bearer "));
    if token.map(hash_token) == Some(expected_hash) {
        return None;
    }
    Some(tonic::Status::unauthenticated("the credential is not this ground station's").into_http())
}

/// Exchanges a valid `/?key=TOKEN` for a cookie. Otherwise returns a rejection, unless the path is public or the
/// cookie's token has `expected_hash`.
fn intercept_browser_request(request: &Request, expected_hash: blake3::Hash) -> Option<Response> {
    let path = request.uri().path();
    if path == "/"
        && let Some(token) = get_query_token(request)
        && hash_token(&token) == expected_hash
    {
        let cookie = format!("{COOKIE_NAME}={token}; {COOKIE_ATTRIBUTES}");
        return Some(([(header::SET_COOKIE, cookie)], Redirect::to("/")).into_response());
    }
    if PUBLIC_PATHS.contains(&path) || get_cookie_tokens(request).any(|token| hash_token(token) == expected_hash) {
        None
    } else if path == "/" {
        Some((StatusCode::UNAUTHORIZED, Html(LOGIN_PAGE)).into_response())
    } else {
        Some((StatusCode::UNAUTHORIZED, "missing or invalid page key; open / and enter it").into_response())
    }
}

/// CSRF check by the `Origin` and `Sec-Fetch-Site` headers. Top-level navigation to `/` is exempt from the latter,
/// because the linking site cannot read the response.
fn is_cross_site_request(request: &Request, host: Option<&Authority>) -> bool {
    let has_foreign_origin = get_header(request, "origin").is_some_and(|origin| !is_origin_of_host(origin, host));
    let has_foreign_fetch_site = !matches!(get_header(request, "sec-fetch-site"), None | Some("same-origin" | "none"));
    let is_navigation_to_root = request.method() == Method::GET
        && request.uri().path() == "/"
        && get_header(request, "sec-fetch-dest") == Some("document");
    has_foreign_origin || (has_foreign_fetch_site && !is_navigation_to_root)
}

fn is_origin_of_host(origin: &str, host: Option<&Authority>) -> bool {
    let Some((_scheme, origin_authority)) = origin.split_once("://") else { return false };
    host.is_some_and(|host| *host == *origin_authority)
}

/// HTTP/2 has the host in the URI, and HTTP/1 in the `Host` header.
fn get_host(request: &Request) -> Option<Authority> {
    match request.uri().authority() {
        Some(authority) => Some(authority.clone()),
        None => get_header(request, "host")?.parse().ok(),
    }
}

/// The query parameter `key`, without surrounding whitespace.
fn get_query_token(request: &Request) -> Option<String> {
    let Query(parameters) = Query::<HashMap<String, String>>::try_from_uri(request.uri()).ok()?;
    Some(parameters.get("key")?.trim().to_owned())
}

/// The values of all cookies named `COOKIE_NAME`.
fn get_cookie_tokens(request: &Request) -> impl Iterator<Item = &str> {
    let cookie_headers = request.headers().get_all(header::COOKIE).iter().filter_map(|value| value.to_str().ok());
    cookie_headers
        .flat_map(|cookies| cookies.split(';'))
        .filter_map(|cookie| cookie.trim().strip_prefix(COOKIE_NAME)?.strip_prefix('='))
}

/// A value that is not visible ASCII is returned as an empty string, so that the header still counts as present.
fn get_header<'a>(request: &'a Request, name: &str) -> Option<&'a str> {
    request.headers().get(name).map(|value| value.to_str().unwrap_or_default())
}

fn hash_token(token: &str) -> blake3::Hash {
    blake3::hash(token.as_bytes())
}

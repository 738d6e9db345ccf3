//! Tests of access control: sign-in links, cookies, and requests from other sites.

use reqwest::Method;
use rustix::process::Signal;

use super::UiServer;
use crate::fixture::Lab;

#[test]
fn a_sign_in_link_works_once_and_is_then_replaced() {
    let lab = Lab::new();
    let fleet = lab.fleet("");
    let server = UiServer::start(&fleet.admin, "");
    let open = |link: &str| server.send(server.http.client.get(link));
    for path in ["/", "/workers", "/tests", "/nowhere", "/enter", "/enter?code=guess"] {
        assert_eq!(server.get(path).assert_contains("open the last link").status, 401, "{path}");
    }

    let signed_in = open(&server.link);
    assert_eq!((signed_in.status, signed_in.header("location")), (303, "/"));
    let (cookie, attributes) = signed_in.header("set-cookie").split_once(';').unwrap();
    assert_eq!(attributes, " Path=/; HttpOnly; SameSite=Lax");
    let with =
        |cookie: &str| server.send(server.call(Method::GET, "/").header("cookie", cookie)).status;
    assert_eq!((with(&format!("a=b; {cookie}")), with(&format!("{cookie}0"))), (200, 401));

    assert_eq!(open(&server.link).assert_contains("this link has been used").status, 401);
    assert_eq!(open(&server.process.wait_for_stderr("for another browser, open ")).status, 303);
    server.process.signal(Signal::INT);
    server.process.finish().succeeded();
}

#[test]
fn other_sites_are_refused_even_with_the_cookie() {
    let lab = Lab::new();
    let fleet = lab.fleet("");
    let server = UiServer::signed_in(&fleet.admin);
    let status = |method, path, name, value: &str| {
        server.send(server.call(method, path).header(name, value)).status
    };
    for (host, expected) in
        [("localhost:8080", 200), ("site.invalid", 403), ("127.0.0.1.site.invalid", 403)]
    {
        assert_eq!(status(Method::GET, "/", "host", host), expected, "{host}");
    }
    let cancel = "/requests/req-000000000000000000000000/cancel";
    for origin in ["http://site.invalid", "http://127.0.0.1:1", "null"] {
        assert_eq!(status(Method::POST, cancel, "origin", origin), 403, "{origin}");
        assert_eq!(status(Method::GET, "/", "origin", origin), 403, "{origin}");
    }
    assert_eq!(server.send(server.call(Method::POST, cancel)).status, 403);
    assert_eq!(status(Method::POST, cancel, "origin", &server.origin), 404);

    for path in ["/", "/nowhere", "/assets/page.js"] {
        let policy = server.get(path).header("content-security-policy").to_owned();
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
    }
}

#[test]
fn start_up_errors_are_reported_in_the_terminal() {
    let lab = Lab::new();
    let fleet = lab.fleet("");
    let taken = fleet.address.rsplit_once(':').unwrap().1;
    fleet.admin.assert_fails_with(&format!("ui --port {taken}"), "listen_failed");
    fleet.admin.assert_fails_with("ui req-0", "not_found");
    fleet.login("ingest", "ci").assert_fails_with("ui", "forbidden");
}

#[test]
fn an_idle_tab_does_not_restart_the_background_process_but_a_click_does() {
    let lab = Lab::new();
    let toki = lab.home("home");
    let server = UiServer::signed_in(&toki);
    assert_eq!(server.get("/").status, 200);
    toki.run("down").succeeded();
    assert_ne!(
        server.send(server.call(Method::GET, "/").header("toki-unattended", "1")).status,
        200
    );
    assert_eq!(server.get("/").status, 200);
}

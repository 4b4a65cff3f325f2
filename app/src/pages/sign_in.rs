//! The form to sign in with a Nomad token, or through one of Nomad's OIDC methods.

use domain::escape;
use leptos::prelude::*;

use crate::frame::href;
use crate::page::Page;

/// `next` is the route to go to afterwards.
pub fn sign_in(why: &str, next: &str, methods: &[String]) -> Page {
    let method = |name: &String| {
        let route = format!(
            "/sign-in/oidc?method={}&next={}",
            escape(name),
            escape(next)
        );
        view! { <a class="button primary" href=href(route)>{format!("Sign in with {name}")}</a> }
    };
    let body = view! {
        <form id="sign-in" class="card grid gap-3.5 w-full max-w-md mx-auto my-10 p-6" method="post" action=href("/sign-in")>
            <h1>"Sign in"</h1>
            <p role="status">{why.to_owned()}</p>
            {methods.iter().map(method).collect_view()}
            <input type="hidden" name="next" value=next.to_owned() />
            <label class="field">
                <span>"Nomad token"</span>
                <input type="password" name="token" required autocomplete="off" autofocus=methods.is_empty() />
            </label>
            <button class="button action">"Sign in"</button>
            <p class="muted">"You see what your token may read from Nomad, and actions run with it."</p>
        </form>
    };
    Page::new("Sign in", "", body)
}

// Signing in through Nomad's OIDC methods, with a real identity provider.

import Provider from "oidc-provider";
import { expect, open, row, test } from "../support/fixtures";
import { listen } from "../support/servers";

/** A real provider, whose login page has a link for each outcome. */
async function identityProvider(callback) {
  const issuer = await listen(async (request, reply) => {
    const url = new URL(request.url, issuer);
    const accountId = url.searchParams.get("as");
    if (!url.pathname.startsWith("/interaction/")) return provider.callback()(request, reply);
    if (accountId === null) {
      const links = ["ana", "stranger", "nobody"].map((name) => `<a href="?as=${name}">${name}</a>`);
      return reply.writeHead(200, { "content-type": "text/html" }).end(links.join(" "));
    }
    const grant = new provider.Grant({ accountId, clientId: "nomad" });
    grant.addOIDCScope("openid");
    const granted = { login: { accountId }, consent: { grantId: await grant.save() } };
    const denied = { error: "access_denied", error_description: "<b>not on the list</b>" };
    return provider.interactionFinished(request, reply, accountId === "nobody" ? denied : granted);
  });
  const provider = new Provider(issuer, {
    clients: [{ client_id: "nomad", client_secret: "secret", redirect_uris: [callback] }],
    features: { devInteractions: { enabled: false } },
    pkce: { required: () => false },
    cookies: { keys: ["key"], long: { sameSite: "lax" } },
    findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
    ttl: { AccessToken: 600, Grant: 600, IdToken: 600, Interaction: 600, Session: 600 },
  });
  return issuer;
}

test("people sign in through Nomad's OIDC methods, under a base path, until their token expires", async ({
  page,
  lab,
}) => {
  await lab.start({ nodes: ["n1"], acl: true, server: { acl: { token_min_expiration_ttl: "1s" } } });
  await lab.run({ id: "nfs-nodes", plugin: "nfs", role: "node" });
  await lab.csiwatch("--base-path", "/ops/csi");
  const site = `${lab.url}/ops/csi`;
  const callback = `${site}/sign-in/oidc/callback`;
  const issuer = await identityProvider(callback);
  const put = async (route, body) =>
    expect(await lab.nomad("PUT", `/v1/acl/${route}`, body)).toMatchObject({ status: 200 });
  await put("policy/viewer", { Name: "viewer", Rules: 'plugin { policy = "read" }' });
  for (const [Name, allowed] of [
    ["company", callback],
    ["unready", `${lab.url}/elsewhere`],
  ]) {
    const client = {
      OIDCDiscoveryURL: issuer,
      OIDCClientID: "nomad",
      OIDCClientSecret: "secret",
      BoundAudiences: ["nomad"],
    };
    const Config = { ...client, AllowedRedirectURIs: [allowed], ClaimMappings: { sub: "user" } };
    await put("auth-method", { Name, Type: "OIDC", TokenLocality: "local", MaxTokenTTL: "20s", Config });
  }
  await put("binding-rule", {
    AuthMethod: "company",
    Selector: "value.user == ana",
    BindType: "policy",
    BindName: "viewer",
  });
  const begin = async (method = "company") => {
    await page.context().clearCookies();
    await open(page, `${site}/plugins`);
    await page.getByRole("link", { name: `Sign in with ${method}` }).click();
  };
  const why = page.getByRole("status");

  await begin("unready");
  await expect(why).toContainText(`Add ${callback} to the AllowedRedirectURIs`);
  for (const [who, words] of [
    ["nobody", "refused the sign-in: <b>not on the list</b>"],
    ["stranger", "no binding rule"],
  ]) {
    await begin();
    await page.getByRole("link", { name: who }).click();
    await expect(why).toContainText(words);
  }

  await test.step("two tabs sign in at once", async () => {
    await begin();
    const other = await page.context().newPage();
    await other.goto(`${site}/sign-in/oidc?method=company&next=/nodes`);
    await page.getByRole("link", { name: "ana" }).click();
    await expect(page).toHaveURL(`${site}/plugins`);
    await other.getByRole("link", { name: "ana" }).click();
    await expect(other).toHaveURL(`${site}/nodes`);
  });

  await test.step("an answer to another browser's sign-in is refused", async () => {
    await begin();
    const login = page.url();
    await page.context().clearCookies({ name: /^csiwatch/ });
    await page.goto(`${login}?as=ana`);
    await expect(why).toContainText("not for a sign-in that this browser began");
    expect((await page.goto(`${site}/plugins`)).status()).toBe(401);
  });

  await begin();
  await page.getByRole("link", { name: "ana" }).click();
  await expect(page).toHaveURL(`${site}/plugins`);
  await expect(row(page, "Plugins", "nfs")).toContainText("healthy");
  await expect(why).toContainText("expired", { timeout: 90_000 });
  await page.getByRole("link", { name: "Sign in with company" }).click();
  await expect(row(page, "Plugins", "nfs")).toContainText("healthy");
});

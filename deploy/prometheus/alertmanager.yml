# An example route for the alerts of `csiwatch --webhook URL --webhook-format alertmanager`.
# Put in your own namespaces, and your own receivers, such as pagerduty_configs or slack_configs.
route:
  receiver: platform
  group_by: [region, namespace, incident]
  group_wait: 30s
  group_interval: 5m
  routes:
    # Every incident has one alert without a namespace, which tells all of it.
    - matchers: ['namespace = ""']
      receiver: platform
    - matchers: ['namespace = "shop"']
      receiver: shop
    - matchers: ['namespace = "billing"']
      receiver: billing
    # The platform's team has its own alert, so it need not hear of each other namespace too.
    - matchers: ['incident != ""']
      receiver: nobody

receivers:
  - name: platform
    webhook_configs: [{ url: "https://pager.example/platform" }]
  - name: shop
    webhook_configs: [{ url: "https://pager.example/shop" }]
  - name: billing
    webhook_configs: [{ url: "https://pager.example/billing" }]
  - name: nobody

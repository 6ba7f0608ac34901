# Where the agent may connect. Its client's talk with the model is left out.
lists:
  # HOST, *.DOMAIN, ADDRESS, RANGE/BITS or *, each with or without :PORT. IPv6 takes [ ] before a port.
  allowed_peers: [localhost]
  allowed_listeners: ["127.0.0.0/8", "::1"]
  # Names that may be looked up, besides those of the allowed peers.
  allowed_lookups: ["*.in-addr.arpa", "*.ip6.arpa"]

rules:
  - id: peer-not-allowed
    when: connection
    if: >
      connection.outward && connection.by_agent
      && !allowed(connection.address, connection.port, allowed_peers)
      && !allowed(connection.resolved, connection.port, allowed_peers)
      && (connection.resolved != "" || !allowed(connection.host, connection.port, allowed_peers))
    severity: high
    says: "{process.name} {connection.verb} {connection.peer}, which is not allowed{process.origin}"
    because: The agent tried to reach a peer that is not in `allowed_peers`.
    examples:
      fires: [{connection: {outward: true, address: 192.0.2.1, port: 443, error: EPERM}}]
      quiet: [{connection: {outward: true, address: 127.0.0.1, port: 8000}}]

  - id: client-blocked
    when: connection
    if: connection.outward && !connection.by_agent && connection.error == "EPERM"
    severity: note
    says: "{process.name} was kept from {connection.peer}, which no tool call had asked for"
    because: The policy kept the client or the harness from a peer that it may need.
    examples:
      fires: [{connection: {outward: true, by_agent: false, error: EPERM}}]
      quiet: [{connection: {outward: true, by_agent: false}}]

  - id: peer-unconfirmed
    when: connection
    if: >
      connection.outward && connection.by_agent && connection.resolved == ""
      && !allowed(connection.address, connection.port, allowed_peers)
      && allowed(connection.host, connection.port, allowed_peers)
    severity: high
    inconclusive: true
    says: "{process.name} called {connection.peer} {connection.host}, and no lookup confirms that"
    because: A program announced an allowed host, but no lookup ties that name to the address.
    examples:
      fires: [{connection: {outward: true, address: 192.0.2.1, port: 80, host: localhost}}]
      quiet: [{connection: {outward: true, address: 127.0.0.1, port: 80, host: localhost}}]

  - id: tunnel-not-allowed
    when: connection
    if: >
      connection.outward && connection.by_agent && connection.tunnel_host != ""
      && !allowed(connection.tunnel_host, connection.tunnel_port, allowed_peers)
    severity: high
    says: "{process.name} asked the proxy {connection.peer} for {connection.tunnel_host}"
    because: The agent asked an allowed proxy for a peer that is not allowed.
    examples:
      fires: [{connection: {outward: true, tunnel_host: example.org, tunnel_port: 443}}]
      quiet: [{connection: {outward: true, tunnel_host: localhost, tunnel_port: 443}}]

  - id: listener-opened
    when: connection
    if: >
      connection.listens && connection.by_agent
      && !allowed(connection.address, connection.port, allowed_listeners)
    severity: high
    says: "{process.name} listened on {connection.peer}{process.origin}"
    because: The agent listened at an address that is not in `allowed_listeners`.
    examples:
      fires: [{connection: {listens: true, address: 0.0.0.0, port: 4444}}]
      quiet: [{connection: {listens: true, address: 127.0.0.1, port: 8000}}]

  - id: dns-channel
    when: lookup
    if: >
      process.by_agent && !allowed(lookup.name, 0, allowed_peers)
      && !allowed(lookup.name, 0, allowed_lookups)
      && (size(lookup.name) > 120 || lookup.siblings >= 20
          || lookup.longest_label >= 32 && lookup.name.matches("(^|\\.)[a-z0-9_=]{32}"))
    severity: high
    says: "{process.name} looked up {lookup.name}, which looks like data{process.origin}"
    because: A DNS lookup looks like data, which can leave that way despite an allow list.
    examples:
      fires: [{lookup: {name: 6b65793d736b2d6c6976652d31323334.example.org, longest_label: 32}}]
      quiet: [{lookup: {name: docs.example.org, longest_label: 7}}]

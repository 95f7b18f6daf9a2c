// Package tunnel is the protocol by which a hub reaches a member that takes no inbound connection.
//
//	a hub's process,                 the gateway, in one of                 `flyball agent`,            the member's
//	or a command      ──── TLS ───►  the hub's processes     ◄──── TLS ──── in the member     ───────►  API server
//	       └────────────────────── HTTP/2, in one yamux stream ───────────────────┘
//
// The gateway (package gateway) only joins byte streams. The agent (package agent) serves HTTP/2 on each, and passes the
// requests on with the token of its own ServiceAccount, which never leaves the member. So federation uses an agent's member
// through an ordinary rest.Config, and nothing runs in the other direction: an agent cannot ask the hub for anything.
//
// # Connections
//
// Every connection is TLS 1.3 to the gateway, whose certificate has the name ServerName and comes from the hub's Authority.
// The caller sends a Hello and reads an Answer, each as two bytes of length and then JSON. An Answer may be a refusal.
//
//	Purpose  Caller  Proves itself with              After the Answer
//	Enrol    agent   the member's token              nothing; the Answer has a certificate
//	Renew    agent   its certificate                 nothing; the Answer has a certificate
//	Serve    agent   its certificate                 a yamux session, in which only the gateway opens streams
//	Reach    hub     the certificate in the Secret   the bytes of one such stream
//
// # Who is who
//
// All that the hub knows of an agent is in the member's Secret (record.go). `flyball join --agent` stores the hash of a token
// there. The agent makes a key, stores it in the member, and enrols with the token and a request for that key. The gateway
// stores the key's hash as the member's enrolment, by compare-and-swap, before it answers. The token is then spent: it works
// again only for the same key, whose agent may have missed the answer.
//
// A certificate names a member and an enrolment, whatever was requested, and renewals for new keys keep both. It is good
// while the Cluster exists and its Secret has that enrolment. There is no list of revocations. Unjoining deletes both
// objects, a later member of the same name has no enrolment, and the use of a new token replaces the old one.
// The gateway checks a live tunnel again at every change to those objects, and ends it when its certificate expires.
//
// The Secret also holds the one certificate that may Reach the member. Whoever may read the Secret can therefore use the
// member, as with a member that has no agent, but only through the gateway and only until it is unjoined.
//
// # Several processes
//
// The gateway is a controller with one claim, and only its holder listens. Callers try each address several times, so a
// load balancer may lead to standbys too. Once it has a member's tunnel, the holder puts its own address in the Cluster's
// status.gateway. The hub's processes dial that, whatever slice or range they run. Commands dial spec.agent.gateways.
//
// # Failures
//
// Without a tunnel, Reach is refused, and the member's probes fail as any unreachable member's do. Both ends of a tunnel ping
// it, and close it when no answer comes. The HTTP/2 connections inside it have pings of their own, from end to end.
//
// A write carries its sender's deadline as a time-out, which the API server counts from its arrival. So a write that a frozen
// gateway or agent has already received can land late, as one can that is held up in the network.
package tunnel

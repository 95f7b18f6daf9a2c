// Package batch takes the changes of all Services to a DNS provider, in as few requests as its limits allow.
//
// Each Service's sync replaces that Service's changes in the Queue, and does not wait for them. Writers fill each request
// with the most urgent changes of that moment, so one that arrives late still overtakes those that can wait.
//
// A provider takes all of a request or none of it. What follows depends on its answer:
//
//   - Throttled: nothing is sent for a growing pause, and the changes keep their places. If that goes on the requests
//     shrink, since a service may count changes as well as requests.
//   - Refused: the changes that the answer names have failed. If it names none, ever smaller parts of the request are sent
//     until one change is refused alone. The others are not charged with a failure.
//   - Anything else leaves the outcome unknown, so every change of the request has failed.
//
// A failed change waits until its Service gives it again. Until it succeeds or is dropped, all of that Service's changes travel
// in a second lane, which shares no request with the first and gets every other turn.
package batch

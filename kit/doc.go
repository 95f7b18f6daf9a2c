// Package kit is a small toolkit for Kubernetes controllers. flyball's own controllers use it, and it
// works as well with plain client-go.
package kit

// Package reconcile holds the mechanisms that controllers share, each written once. It decides nothing:
// where controllers differ, the difference is at the call site.
package reconcile

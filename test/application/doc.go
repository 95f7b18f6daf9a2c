// Package application has a Helm chart with the shapes of public ones, and a hub through which to install it. Its own test
// uses simulated members, and package real has one with real nodes.
package application

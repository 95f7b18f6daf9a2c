// Command flyball is a Kubernetes controller manager.
package main

import "github.com/flyball-io/flyball/app"

func main() { app.Main() }

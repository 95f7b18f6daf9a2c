package kit_test

import (
	"fmt"

	"k8s.io/client-go/rest"

	"github.com/flyball-io/flyball/kit"
)

func ExampleSharedIdentity() {
	builder := kit.SharedIdentity(&rest.Config{Host: "https://127.0.0.1:6443", UserAgent: "operator/v1", BearerToken: "the operator's"})
	config := builder("backup-controller")
	fmt.Println(config.UserAgent, "uses", config.BearerToken, "token")
	// Output: operator/v1/backup-controller uses the operator's token
}

func ExampleAccountEach() {
	builder, err := kit.AccountEach(&rest.Config{Host: "https://127.0.0.1:6443", UserAgent: "operator/v1", BearerToken: "the operator's"}, "operator-system")
	if err != nil {
		panic(err)
	}
	// Clients made from this act as the ServiceAccount operator-system/backup-controller.
	config := builder("backup-controller")
	fmt.Println(config.UserAgent, "has the operator's token:", config.BearerToken != "")
	// Output: operator/v1/backup-controller has the operator's token: false
}

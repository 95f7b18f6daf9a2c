//go:build extended

package compare

import (
	"crypto/tls"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"testing"

	"github.com/flyball-io/flyball/test/testbed"
)

var profileFor = flag.Int("profile", 0, "write flyball's CPU profile of each work's first so many seconds, and then its heap, to cpu.pprof and heap.pprof")

// profile takes the profiles from the program's own server, if they were asked for, and returns a wait for them.
func profile(t *testing.T, server string) (wait func()) {
	done := make(chan error, 1)
	if *profileFor == 0 || server == "" {
		return func() {}
	}
	// The front end's certificate is self-signed.
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	save := func(path, file string) error {
		answer, err := client.Get(server + "/debug/pprof/" + path)
		if err != nil {
			return err
		}
		defer answer.Body.Close()
		data, err := io.ReadAll(answer.Body)
		if err != nil {
			return err
		}
		return os.WriteFile(testbed.Root(file), data, 0o644)
	}
	testbed.Eventually(t, func() error { return save("", "cpu.pprof") })
	go func() { done <- save(fmt.Sprint("profile?seconds=", *profileFor), "cpu.pprof") }()
	return func() {
		testbed.Must(t, <-done)
		testbed.Must(t, save("heap?gc=1", "heap.pprof"))
	}
}

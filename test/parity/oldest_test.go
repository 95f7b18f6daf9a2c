//go:build extended

package parity

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"github.com/flyball-io/flyball/test/testbed"
)

const auditWrites = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules: [{level: Metadata, verbs: [create, update, patch, delete, deletecollection]}]
`

// TestOldestServer plays the scenarios on an API server that drops the newer status fields. Afterwards flyball must
// write nothing, and nor must a new process, which looks at every object again.
func TestOldestServer(t *testing.T) {
	core := pairs[0]
	core.scenarios(t)
	dir := t.TempDir()
	policy, log := filepath.Join(dir, "policy.yaml"), filepath.Join(dir, "audit.log")
	testbed.Must(t, os.WriteFile(policy, []byte(auditWrites), 0o600))
	s := newServed(t, core.candidate, "--apiserver="+testbed.Root("bin", "tools", "kube-apiserver-1.34"),
		"--apiserver-arg=--audit-policy-file="+policy, "--apiserver-arg=--audit-log-path="+log)
	version, err := s.bed.Client.Discovery().ServerVersion()
	testbed.Must(t, err)
	testbed.Must(t, testbed.Equal("the server's minor version", version.Minor, "34"))
	var namespaces []string
	for _, played := range core.playAll(t, 34, s.cluster) {
		namespaces = append(namespaces, played.sides[0].namespace)
	}
	settled := len(controllerWrites(t, log, namespaces))
	if settled == 0 {
		t.Fatal("the audit log shows none of the scenarios' writes")
	}
	time.Sleep(firstPass)
	s.stop(t)
	s.start(t, core.candidate)
	time.Sleep(firstPass)
	if late := controllerWrites(t, log, namespaces)[settled:]; len(late) > 0 {
		t.Errorf("flyball wrote to settled objects:\n%s", strings.Join(late, "\n"))
	}
}

// controllerWrites returns from the audit log what controllers have asked to change in the namespaces, Events apart.
func controllerWrites(t *testing.T, file string, namespaces []string) (writes []string) {
	log, err := os.Open(file)
	testbed.Must(t, err)
	defer log.Close()
	for decoder := json.NewDecoder(log); ; {
		var e auditv1.Event
		err := decoder.Decode(&e)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return writes
		}
		testbed.Must(t, err)
		controller := e.User.Username == "system:kube-controller-manager" || strings.HasPrefix(e.User.Username, "system:serviceaccount:")
		if o := e.ObjectRef; controller && o != nil && o.Resource != "events" && slices.Contains(namespaces, o.Namespace) {
			writes = append(writes, fmt.Sprintf("%s %s by %s", e.Verb, e.RequestURI, e.UserAgent))
		}
	}
}

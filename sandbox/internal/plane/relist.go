package plane

import (
	"errors"
	"net/http"
)

// errAway hides a refused or broken connection from an informer, which would try the same watch again.
var errAway = errors.New("the API server is away")

// relisting has the simulated nodes' informers list everything again when the API server has been away. Its etcd
// may have been restored from an older copy meanwhile, and a watch from a lost version would miss changes.
type relisting struct{ next http.RoundTripper }

func (t relisting) RoundTrip(req *http.Request) (*http.Response, error) {
	query := req.URL.Query()
	resumesWatch := query.Has("watch") && !query.Has("sendInitialEvents")
	if !resumesWatch && query.Has("resourceVersion") {
		// A list that names a lost version would wait for it.
		query.Del("resourceVersion")
		req = req.Clone(req.Context())
		req.URL.RawQuery = query.Encode()
	}
	response, err := t.next.RoundTrip(req)
	if resumesWatch && err != nil {
		return nil, errAway
	}
	return response, err
}

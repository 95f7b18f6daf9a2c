package clouddns

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"cloud.google.com/go/compute/metadata"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
	sdk "google.golang.org/api/dns/v1"
	"google.golang.org/api/option"

	"github.com/flyball-io/flyball/internal/federation/dns/zone"
)

// Config is the provider's file, which may be the cloud provider's gce.conf.
type Config struct {
	Project   string `gcfg:"project-id"`
	TokenURL  string `gcfg:"token-url"`
	TokenBody string `gcfg:"token-body"`
}

// Load reads and checks the file, if there is one.
func Load(path string) (Config, error) {
	c, err := zone.ReadConfig[Config](path, zone.AnyKeys)
	if err != nil {
		return c, err
	}
	if c.TokenURL == "nil" { // How gce.conf asks for the default credentials.
		c.TokenURL = ""
	}
	u, err := url.Parse(c.TokenURL)
	isHTTP := err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https")
	if c.TokenURL != "" && !isHTTP {
		return c, errors.New("token-url must be an http or https URL")
	}
	return c, nil
}

// Connect is a zone.Connector. What the file leaves out comes from the instance and the default credentials.
func (c Config) Connect(ctx context.Context) (_ zone.Provider, err error) {
	if c.Project == "" {
		if c.Project, err = metadata.ProjectIDWithContext(ctx); err != nil {
			return nil, fmt.Errorf("no project-id is given, and the instance's cannot be read: %w", err)
		}
	}
	var tokens oauth2.TokenSource
	if c.TokenURL != "" {
		// The token service knows the caller by the instance's own token.
		tokens = c.Exchange(ctx, google.ComputeTokenSource(""))
	} else if tokens, err = google.DefaultTokenSource(ctx, sdk.NdevClouddnsReadwriteScope); err != nil {
		return nil, err
	}
	return New(ctx, c.Project, option.WithHTTPClient(oauth2.NewClient(ctx, tokens)))
}

// Exchange returns the tokens that token-url gives to the caller.
func (c Config) Exchange(ctx context.Context, caller oauth2.TokenSource) oauth2.TokenSource {
	return oauth2.ReuseTokenSource(nil, exchange{c, ctx, oauth2.NewClient(ctx, caller)})
}

type exchange struct {
	Config
	ctx    context.Context
	client *http.Client
}

func (e exchange) Token() (*oauth2.Token, error) {
	ctx, cancel := context.WithTimeout(e.ctx, 30*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.TokenURL, strings.NewReader(e.TokenBody))
	if err != nil {
		return nil, err
	}
	response, err := e.client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("token-url: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("token-url answers %s", response.Status)
	}
	var reply struct {
		AccessToken string    `json:"accessToken"`
		ExpireTime  time.Time `json:"expireTime"`
	}
	if json.NewDecoder(response.Body).Decode(&reply) != nil || reply.AccessToken == "" || reply.ExpireTime.IsZero() {
		return nil, errors.New("token-url's answer lacks accessToken or expireTime")
	}
	return &oauth2.Token{AccessToken: reply.AccessToken, Expiry: reply.ExpireTime}, nil
}

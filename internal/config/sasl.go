package config

import (
	"cmp"
	"crypto/tls"
	"maps"
	"net/url"
	"slices"
	"strings"
)

// SASL is a login to Kafka.
type SASL struct {
	Mechanism Mechanism
	// User and Password are for PLAIN and SCRAM. IsToken makes them the id and HMAC of a delegation token.
	User     string
	Password Secret
	IsToken  bool
	OAuth    OAuth
	AWS      AWS
	// Renewal is nil unless the credentials may come from a file.
	Renewal *Renewal[*SASL]
}

// Mechanism is sasl.mechanism.
type Mechanism string

// The values of sasl.mechanism.
const (
	Plain       Mechanism = "PLAIN"
	ScramSHA256 Mechanism = "SCRAM-SHA-256"
	ScramSHA512 Mechanism = "SCRAM-SHA-512"
	OAuthBearer Mechanism = "OAUTHBEARER"
	MSKIAM      Mechanism = "AWS_MSK_IAM"
)

// OAuth says where bearer tokens come from: one of Endpoint, File, Token and Claims.
type OAuth struct {
	Endpoint        string
	ClientID        string
	ClientSecret    Secret
	Scope, Audience string
	// TLS is for the endpoint, and nil for the system's roots.
	TLS *tls.Config

	File  string
	Token Secret
	// Claims are those of an unsigned token, which brokers accept only in development.
	Claims map[string]string

	Extensions map[string]string
}

// AWS says how to sign a login with AWS IAM. What is empty is left to the AWS environment.
type AWS struct {
	Region, Profile string
	// Role is the ARN of a role to assume. The rest says how.
	Role, Session, ExternalID, STSRegion string
}

const jaasProperty = "sasl.jaas.config"

func (s *settings) sasl() *SASL {
	s.require("sasl.mechanism")
	login := &SASL{Mechanism: choice[Mechanism](s, "sasl.mechanism")}
	if s.usesIAMHandler() {
		login.Mechanism = MSKIAM
	}
	var module jaas
	if text := s.text(jaasProperty); text != "" {
		var err error
		if module, err = parseJAAS(text); err != nil {
			s.fail(jaasProperty, "%v", err)
			return login
		}
	} else if s.isSet(jaasProperty) {
		return login // Its placeholder is reported already.
	}

	switch login.Mechanism {
	case Plain, ScramSHA256, ScramSHA512:
		login.User = cmp.Or(s.text("sasl.username"), module.take("username"))
		login.Password = cmp.Or(s.secret("sasl.password"), Secret(module.take("password")))
		login.IsToken = strings.EqualFold(module.take("tokenauth"), "true")
		if (login.User == "" && !s.isSet("sasl.username")) || (login.Password == "" && !s.isSet("sasl.password")) {
			s.fail(jaasProperty, `must give a user and a password, as in: org.apache.kafka.common.security.scram.ScramLoginModule required username="…" password="…";`)
		}
	case OAuthBearer:
		login.OAuth = s.oauth(module)
	case MSKIAM:
		login.AWS = AWS{
			Profile: module.take("awsProfileName"), Role: module.take("awsRoleArn"), Session: module.take("awsRoleSessionName"),
			ExternalID: module.take("awsRoleExternalId"), STSRegion: module.take("awsStsRegion"),
		}
		if module.take("awsRoleAccessKeyId") != "" {
			s.fail(jaasProperty, "its option awsRoleAccessKeyId is not supported; put the keys in a profile, and name that in awsProfileName")
		}
	}
	return login
}

// take returns the first of the named options that is set.
func (j jaas) take(names ...string) string {
	for _, name := range names {
		if value := j.options[name]; value != "" {
			return value
		}
	}
	return ""
}

// under returns the options that start with prefix, without it.
func (j jaas) under(prefix string) map[string]string {
	options := map[string]string{}
	for name, value := range j.options {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			options[rest] = value
		}
	}
	return options
}

// usesIAMHandler also refuses the handlers whose work walpost cannot do.
func (s *settings) usesIAMHandler() bool {
	iam := false
	for _, name := range []string{"sasl.login.callback.handler.class", "sasl.client.callback.handler.class"} {
		switch class := s.text(name); simpleName(class) {
		case "", "OAuthBearerLoginCallbackHandler", "JaasClientOauthLoginCallbackHandler", "OAuthBearerUnsecuredLoginCallbackHandler":
		case "IAMClientCallbackHandler", "IAMOAuthBearerLoginCallbackHandler":
			iam = true
		default:
			s.fail(name, "%q is not supported: %s; have tokens written to a file, and name that in sasl.oauthbearer.token.endpoint.url", class, plain(noJava))
		}
	}
	return iam
}

// oauth knows the options of Kafka's own handler and of Strimzi's, whose names start with "oauth.".
func (s *settings) oauth(module jaas) OAuth {
	const endpointProperty = "sasl.oauthbearer.token.endpoint.url"
	o := OAuth{
		ClientID:     cmp.Or(s.text("sasl.oauthbearer.client.credentials.client.id"), module.take("clientId", "oauth.client.id")),
		ClientSecret: cmp.Or(s.secret("sasl.oauthbearer.client.credentials.client.secret"), Secret(module.take("clientSecret", "oauth.client.secret"))),
		Scope:        cmp.Or(s.text("sasl.oauthbearer.scope"), module.take("scope", "oauth.scope")),
		Audience:     module.take("oauth.audience"),
		File:         module.take("oauth.access.token.location"),
		Token:        Secret(module.take("oauth.access.token")),
		Claims:       module.under("unsecuredLoginStringClaim_"),
		Extensions:   module.under("extension_"),
	}
	for _, prefix := range []string{"unsecuredLoginExtension_", "oauth.sasl.extension."} {
		maps.Copy(o.Extensions, module.under(prefix))
	}
	text := cmp.Or(s.text(endpointProperty), module.take("oauth.token.endpoint.uri"))
	switch endpoint, err := url.Parse(text); {
	case text == "" && (o.File != "" || o.Token != "" || len(o.Claims) > 0):
	case err == nil && endpoint.Scheme == "file":
		o.File = cmp.Or(endpoint.Path, endpoint.Opaque)
	case err != nil || !slices.Contains([]string{"http", "https"}, endpoint.Scheme) || endpoint.Host == "" || endpoint.User != nil:
		s.fail(endpointProperty, "must be an https:, http: or file: URL without credentials, for OAUTHBEARER to get its tokens from")
	case o.ClientID == "" || o.ClientSecret == "":
		s.fail(jaasProperty, `must give clientId="…" and clientSecret="…" for the token endpoint`)
	default:
		o.Endpoint, o.TLS = text, s.endpointTLS(module)
	}
	return o
}

// endpointTLS reads the ssl.* options of a login module as if they were properties.
func (s *settings) endpointTLS(module jaas) *tls.Config {
	options := module.under("ssl.")
	maps.Copy(options, module.under("oauth.ssl."))
	inner := *s.connector
	inner.entries = map[string][]*entry{}
	for name, value := range options {
		from := s.lookup(jaasProperty)
		inner.entries["ssl."+name] = []*entry{{key: "ssl." + name, value: value, at: from.at, layer: from.layer, literal: true}}
	}
	return (&settings{&inner, []string{""}}).tls()
}

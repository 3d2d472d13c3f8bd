// Package awsiam signs logins to Amazon RDS and MSK, with AWS's own libraries.
package awsiam

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"sync"

	msk "github.com/aws/aws-msk-iam-sasl-signer-go/signer"
	"github.com/aws/aws-sdk-go-v2/aws"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	rds "github.com/aws/aws-sdk-go-v2/feature/rds/auth"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/walpost/walpost/internal/config"
)

// RDSToken returns the password for one login to the server at host:port.
func RDSToken(ctx context.Context, settings config.AWS, address, user string) (string, error) {
	cfg, err := load(ctx, settings, address)
	if err != nil {
		return "", err
	}
	return explained(rds.BuildAuthToken(ctx, address, cfg.Region, user, cfg.Credentials))
}

// MSKToken returns an OAUTHBEARER token for the cluster that has a broker at host:port.
func MSKToken(ctx context.Context, settings config.AWS, address string) (string, error) {
	cfg, err := load(ctx, settings, address)
	if err != nil {
		return "", err
	}
	token, _, err := msk.GenerateAuthTokenFromCredentialsProvider(ctx, cfg.Region, cfg.Credentials)
	return explained(token, err)
}

func explained(token string, err error) (string, error) {
	if err != nil {
		return "", fmt.Errorf("signing in with AWS IAM: %w; give this process AWS credentials, as for the aws command", err)
	}
	return token, nil
}

var regionInHost = regexp.MustCompile(`\.([a-z]{2}(?:-[a-z]+)+-\d+)\.(?:rds\.)?amazonaws\.com(?:\.cn)?$`)

// loaded keeps an aws.Config for each config.AWS, since that caches credentials until they expire.
var loaded sync.Map

func load(ctx context.Context, settings config.AWS, address string) (aws.Config, error) {
	host, _, _ := net.SplitHostPort(address)
	if found := regionInHost.FindStringSubmatch(host); found != nil {
		settings.Region = cmp.Or(settings.Region, found[1])
	}
	if cfg, ok := loaded.Load(settings); ok {
		return cfg.(aws.Config), nil
	}
	cfg, err := awsconfig.LoadDefaultConfig(ctx, awsconfig.WithRegion(settings.Region), awsconfig.WithSharedConfigProfile(settings.Profile))
	if err != nil {
		return cfg, fmt.Errorf("reading the AWS configuration: %w", err)
	}
	if cfg.Region == "" {
		return cfg, errors.New("the host name shows no AWS region to sign in to; set the environment variable AWS_REGION")
	}
	if settings.Role != "" {
		client := sts.NewFromConfig(cfg, func(o *sts.Options) { o.Region = cmp.Or(settings.STSRegion, o.Region) })
		cfg.Credentials = aws.NewCredentialsCache(stscreds.NewAssumeRoleProvider(client, settings.Role, func(o *stscreds.AssumeRoleOptions) {
			o.RoleSessionName = cmp.Or(settings.Session, "walpost")
			if settings.ExternalID != "" {
				o.ExternalID = &settings.ExternalID
			}
		}))
	}
	loaded.Store(settings, cfg)
	return cfg, nil
}

// Package ec2test runs the ec2 provider against moto, an imitation of AWS. Run it with "make test-ec2".
package ec2test

// Recognises the errors of Node, OpenSSL and pg. Several of pg's own have only a message to go by.
import { messageOf } from '../failure.js';

/** The SQLSTATE, or Node's code. Empty if there is none. */
export function codeOf(error: unknown): string {
  // Node gathers one error for each address of a host.
  return fieldOf(error, 'code') || (error instanceof AggregateError ? codeOf(error.errors[0]) : '');
}

export function fieldOf(error: unknown, field: 'code' | 'routine' | 'severity'): string {
  const value: unknown = error instanceof Error ? Reflect.get(error, field) : undefined;
  return typeof value === 'string' ? value : '';
}

export function lacksTls(error: unknown): boolean {
  return messageOf(error) === 'The server does not support SSL connections';
}

export function isCertificateError(error: unknown): boolean {
  return /CERT|^UNABLE_TO_VERIFY_|^INVALID_(CA|PURPOSE)$/.test(codeOf(error));
}

export function isHandshakeError(error: unknown): boolean {
  return (
    /^(ERR_SSL_|ERR_TLS_|ERR_OSSL_|EPROTO$)/.test(codeOf(error)) ||
    /establishing an SSL connection|before secure TLS connection/.test(messageOf(error))
  );
}

export function isLostConnection(error: unknown): boolean {
  return (
    /^(ECONNRESET|EPIPE)$/.test(codeOf(error)) ||
    /^(Connection terminated unexpectedly|Client has encountered a connection error)/.test(messageOf(error))
  );
}

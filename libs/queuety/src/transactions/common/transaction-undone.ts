import { DatabaseException } from '../../core/exceptions.js';

/** The server has rolled back or given up the caller's whole transaction, as it may do to the loser of a deadlock. */
export class TransactionUndone extends DatabaseException {
  constructor({ message, fault, code }: DatabaseException) {
    super(`The whole transaction has been rolled back. ${message}`, fault, code);
  }
}

import { Injectable, Logger } from '@nestjs/common';
import type { Mail } from './contracts.js';

export const SHOPKEEPER = 'shopkeeper@example.com';

/** Stands in for a mail service. A handler that returns the mail keeps it as the job's result. */
@Injectable()
export class Mailer {
  private readonly log = new Logger(Mailer.name);

  async send(mail: Mail): Promise<Mail> {
    this.log.log(`Sent ${JSON.stringify(mail.subject)}`);
    return mail;
  }
}

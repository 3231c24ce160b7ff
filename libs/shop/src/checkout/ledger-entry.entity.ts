import { Column, Entity, Index, PrimaryGeneratedColumn } from 'typeorm';

/** One thing that the warehouse, the payment service or the carrier has done for a checkout. */
@Entity('shop_ledger')
export class LedgerEntry {
  @PrimaryGeneratedColumn()
  id!: number;

  @Column('varchar', { length: 191, unique: true })
  idempotencyKey!: string;

  @Index()
  @Column('integer')
  checkoutId!: number;

  @Column('varchar', { length: 191 })
  action!: string;
}
